// Making a failing fusion and its steps as small as they can be while they still fail.
#pragma once
#include <functional>
#include <stop_token>
#include <string>
#include <vector>

#include "fusion/fusion.h"

namespace fusescope {

/// The steps need not apply.
struct Specimen {
  Fusion fusion;
  std::vector<std::string> steps;
};

/// The smallest found that still `fails`, asking at most `most_attempts` times.
Specimen shrink(Specimen failing, const std::function<bool(const Specimen&)>& fails, int most_attempts,
                const std::stop_token& stop = {});

}  // namespace fusescope
