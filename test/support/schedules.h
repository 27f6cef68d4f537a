// Schedules for tests, from a fusion and its steps.
#pragma once
#include "schedule/step.h"
#include "support/fusions.h"

namespace fusescope {

using Steps = std::vector<std::string>;

inline Schedule scheduled(Fusion fusion, const Steps& steps = {}) {
  return value_of(apply_steps(unscheduled(std::make_shared<const Fusion>(std::move(fusion))), steps))
      .schedule;
}
inline Schedule scheduled(std::string_view text, const Steps& steps = {}) {
  return scheduled(fusion_of(text), steps);
}

}  // namespace fusescope
