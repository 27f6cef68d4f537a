// The small changes that Tune tries on a list of steps. They come from the steps and their loops, so it
// does not matter who wrote the list.
#pragma once
#include <optional>
#include <span>

#include "autoschedule/auto_schedule.h"

namespace fusescope {

using NotedSteps = std::vector<NotedStep>;

std::vector<Step> bare_steps(std::span<const NotedStep> steps);
/// Also fails with the first problem.
Result<Lowered> lower_launchable(const Schedule& schedule, const Target& target, const LowerOptions& options);

/// Of steps that are just as Auto wrote them.
struct Lineage {
  bool exact = false;
  Choices choices;
  std::vector<Decision> decisions;  ///< Known once the steps are.
};

struct Variation {
  std::string what;  ///< The same for the same change of another list.
  /// By position, rising. None drops the step.
  std::vector<std::pair<size_t, std::optional<Step>>> replaced;
  std::vector<Step> added;           ///< At the end.
  double promise = 1;                ///< A guess at the new time over the old, for one that was never tried.
  std::optional<Lineage> rewritten;  ///< If given, Auto writes all the steps anew.

  /// The notes say what `author` did.
  [[nodiscard]] NotedSteps applied_to(NotedSteps steps, std::string_view author = "Tune") const;
};

/// `steps` must apply to `start`. A variation may be refused, or make no difference. None adds a step that
/// changes numerics.
std::vector<Variation> variations_of(const Schedule& start, std::span<const NotedStep> steps,
                                     const Target& target);

/// The step's first literal factor or count.
std::optional<int64_t> number_in_step(const Step& step);
/// The step with another value for that one.
Step with_number(const Step& step, int64_t value);

}  // namespace fusescope
