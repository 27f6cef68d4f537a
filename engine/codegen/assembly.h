// PTX and SASS for reading, each line tied to the CUDA that it came from.
#pragma once
#include <string>
#include <vector>

#include "codegen/compile.h"

namespace fusescope {

struct Assembly {
  std::string text;  ///< Every line ends with a newline.
  /// For each line, the CUDA lines (from 1) that it belongs to: the statement in the kernel, then the
  /// line within each function inlined there, outermost first. Empty for labels and headings.
  std::vector<std::vector<int>> cuda_lines;

  /// Puts a comment first, unless it is empty.
  void add_heading(std::string_view remark) {
    if (remark.empty()) return;
    text.insert(0, "// " + std::string(remark) + "\n");
    cuda_lines.emplace(cuda_lines.begin());
  }
};

Assembly ptx_listing(const Compiled& compiled);
/// Runs nvdisasm, which takes a few tenths of a second. Unavailable without it.
Result<Assembly> sass_listing(const Compiled& compiled);

}  // namespace fusescope
