// What kernels assume, laid out for reading: in the comment above them, and in an export's launcher.
#pragma once
#include <string>
#include <string_view>
#include <vector>

namespace fusescope::cuda {

struct Assumption {
  std::string test;
  std::string reason;
};

/// Joins the tests that have one reason, as far as they fit on a line.
std::vector<Assumption> by_reason(const std::vector<Assumption>& assumptions, std::string_view conjunction);

}  // namespace fusescope::cuda
