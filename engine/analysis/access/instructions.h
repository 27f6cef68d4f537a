// From accesses to instructions, as the CUDA compiler makes them: in straight code it loads an element
// once, and it joins aligned neighbours in shared memory into one wide access.
#pragma once
#include <set>

#include "analysis/access/access.h"

namespace fusescope {

/// What decides whether the compiler can treat a loop's iterations together.
struct LoopFacts {
  int64_t unrolled = 1;  ///< How many copies of its body the compiler makes. It divides the extent.
  size_t guards_outside = 0;
  bool waits = false;                                ///< It holds a barrier or a wait.
  std::set<std::pair<ir::BufferId, bool>> accessed;  ///< With whether it is written.
};

/// An access as the compiler knows it: `base` is the whole index, and sizes are still symbols.
struct WrittenAccess {
  MemoryAccess access;
  std::vector<std::shared_ptr<const LoopFacts>> loops;
  bool read_only = false;  ///< Nothing in the kernel writes the buffer.
  /// Two accesses can be served together only if this is the same: nothing between them orders them.
  int epoch = 0;
};

/// Fills in `instructions`, and moves what they hold from `base` to `offset` and the coordinates' strides.
void form_instructions(std::span<WrittenAccess> accesses);

}  // namespace fusescope
