// Where the debugger stops: CUDA lines, and writes to an element.
#pragma once
#include <optional>
#include <string>
#include <vector>

#include "fusion/fusion.h"
#include "kernel/source_map.h"

namespace fusescope {

struct WatchedElement {
  std::string name;                   ///< `y[3, 5]`
  std::vector<ir::BufferId> buffers;  ///< Several may share a name.
  int64_t offset = 0;
};

struct Breakpoints {
  std::vector<int> lines;  ///< From `breakpoint_line`.
  std::vector<WatchedElement> writes;
};

/// Whether a thread stops before it, which it does not for a mere declaration.
bool is_stopping_place(const SourceLine& line);
/// The line of the statement that `line` belongs to, or else of the next one.
Result<int> breakpoint_line(const Listing& cuda, int64_t line);

/// `y[3, 5]` in an output or in a buffer with several axes, or `tile[104]` as the CUDA indexes it.
Result<WatchedElement> find_watched_element(const ir::Program& program, const Fusion& fusion,
                                            std::string_view text);

/// A block whose indices and predicates let it write the element, found without running any. It is a
/// guess where an index is data, and none if there is no such block or the search takes too long.
std::optional<int64_t> likely_writer(const ir::Kernel& kernel, const SizeValues& sizes,
                                     const WatchedElement& element);

}  // namespace fusescope
