// The files of samples/, built into the program.
#pragma once
#include <span>
#include <string>
#include <string_view>

namespace fusescope {

struct Sample {
  std::string name;  ///< For Action::Sample.
  std::string description;
  int steps = 0;
  std::string_view text;
};

/// By name.
std::span<const Sample> gallery();

}  // namespace fusescope
