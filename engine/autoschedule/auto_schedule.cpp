#include "autoschedule/auto_schedule.h"

#include "autoschedule/draft.h"
#include "autoschedule/search.h"
#include "base/failure.h"

namespace fusescope {

using namespace autoschedule;

Result<AutoSchedule> auto_schedule(const Schedule& begun, const Target& target,
                                   const AutoOptions& options) try {
  if (options.cache == nullptr) {
    LoweringCache cache;
    AutoOptions cached = options;
    cached.cache = &cache;
    return auto_schedule(begun, target, cached);
  }
  Result<Draft> fast = write_draft(begun, target, options, options.choices.value_or(Choices()));
  if (fast)
    return options.choices ? std::move(fast->written) : search(begun, target, options, *std::move(fast));

  StepWriter writer(begun, target);
  Lowered lowered = lowered_so_far(writer, options);
  fix_problems(writer, lowered, options);
  AutoSchedule fixed = writer.written();
  if (lowered.problems.empty() && !fixed.steps.empty()) {
    return auto_schedule(fixed.schedule, target, options).transform([&](AutoSchedule rest) {
      rest.steps.insert(rest.steps.begin(), fixed.steps.begin(), fixed.steps.end());
      for (Decision& decision : rest.decisions) decision.step += fixed.steps.size();
      return rest;
    });
  }
  if (Result<Draft> plain = write_draft(begun, target, options, {}, true)) {
    std::vector<NotedStep>& steps = plain->written.steps;
    if (!steps.empty())
      steps.back().note += cat(" Faster kinds of kernel are passed over: ", fast.error().message, '.');
    return std::move(plain->written);
  }
  if (!lowered.problems.empty()) return std::unexpected(std::move(lowered.problems.front()));
  fixed.is_plain = true;
  return fixed;
} catch (const Failure& failure) {
  return std::unexpected(failure.why.front());
} catch (const InternalError& error) {
  return std::unexpected(as_bug(error));
}

}  // namespace fusescope
