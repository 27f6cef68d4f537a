// Picking numbers out of what NVIDIA's tools print.
#pragma once
#include <algorithm>
#include <charconv>
#include <string_view>
#include <vector>

namespace fusescope::cuda {

/// The number that directly follows `mark`, or 0.
inline int number_after(std::string_view line, std::string_view mark) {
  const size_t at = line.find(mark);
  int number = 0;
  if (at != std::string_view::npos) std::from_chars(line.begin() + at + mark.size(), line.end(), number);
  return number;
}

/// The number that directly precedes `mark`, or 0.
inline int number_before(std::string_view line, std::string_view mark) {
  const size_t at = line.find(mark);
  if (at == std::string_view::npos) return 0;
  return number_after(line.substr(line.substr(0, at).find_last_not_of("0123456789") + 1), "");
}

}  // namespace fusescope::cuda
