// The automatic scheduler. It only writes steps, so it cannot change an answer.
#pragma once
#include <optional>
#include <string>
#include <vector>

#include "autoschedule/decision.h"
#include "base/diagnostic.h"
#include "lower/lower.h"
#include "schedule/schedule.h"
#include "schedule/step_value.h"
#include "target/target.h"

namespace fusescope {

struct NotedStep {
  Step step;
  std::string note;  ///< Why.
};

struct AutoSchedule {
  Schedule schedule;
  std::vector<NotedStep> steps;  ///< Those that were added.
  bool is_plain =
      false;        ///< Some kernel's fast recipes could not be launched, so it has a thread for each result.
  Choices choices;  ///< Those that differ from the usual.
  std::vector<Decision> decisions;
  std::vector<RunnerUp> runners_up;  ///< The nearest first.
};

struct AutoOptions {
  bool exact = false;              ///< Write no step that changes numerics.
  LoweringCache* cache = nullptr;  ///< Gets the kernels that it tries.
  Progress progress;
  /// If given, it takes these and weighs no others.
  std::optional<Choices> choices;
};

/// Schedules whatever `begun` leaves unscheduled, for its fusion's present sizes. It fails only where
/// `begun` has a problem that none of the offered steps fixes.
Result<AutoSchedule> auto_schedule(const Schedule& begun, const Target& target,
                                   const AutoOptions& options = {});

}  // namespace fusescope
