#include "tune/first_steps.h"

#include <algorithm>
#include <ranges>

#include "autoschedule/fold_plan.h"
#include "base/text.h"
#include "schedule/axis_names.h"
#include "schedule/nest.h"
#include "schedule/step_kinds.h"

namespace fusescope {
namespace {

constexpr double large_gain = 0.92;

Variation adding(std::vector<Step> steps) {
  const std::string lines = join(steps, "`, `", [](const Step& step) { return to_string(step); });
  return {.what = cat("with `", lines, '`'), .added = std::move(steps), .promise = large_gain};
}

/// For one stage, and passed on to all that can follow it.
void add_parallel_loops(const Schedule& schedule, StageId stage, std::vector<Variation>& found) {
  const Domain& domain = schedule.stages[stage].domain;
  const std::string& tensor = schedule.name_of(stage);
  const Nest& nest = *schedule.nest;
  const auto has = [&](bool (*is_kind)(Parallel)) {
    return std::ranges::any_of(nest.stages[stage].path,
                               [&](LoopId loop) { return is_kind(nest.loop(loop).parallel); });
  };
  const auto offer = [&](std::vector<Step> steps) {
    if (running_order(schedule).size() > 1)
      steps.insert(steps.end(), {steps::Propagate{tensor}, steps::ParallelizeLike{tensor}});
    found.push_back(adding(std::move(steps)));
  };
  for (size_t at = 0; at < domain.loops.size(); ++at) {
    if (domain.loop(at).unit || domain.loop(at).parallel != Parallel::Serial) continue;
    const LoopRef own = loop_ref(domain, domain.loops[at]);
    if (!has(is_block)) offer({steps::Parallelize{tensor, own, Parallel::BIDx}});
    if (!has(is_thread))
      offer({steps::Split{tensor, own, 256}, steps::Parallelize{tensor, at + 1, Parallel::TIDx}});
    if (!has(is_vector) && at + 1 == domain.loops.size())
      offer({steps::Split{tensor, own, 4}, steps::Parallelize{tensor, at + 1, Parallel::Vectorize}});
  }
}

}  // namespace

std::vector<Variation> first_steps(const Schedule& schedule, const Target& target,
                                   const AutoOptions& options) {
  constexpr size_t most_stages = 8;
  std::vector<Variation> found;
  if (const Result<AutoSchedule> rest = auto_schedule(schedule, target, options);
      rest && !schedule.steps.empty())
    found.push_back({.what = "with the steps that `--finish` adds",
                     .added = bare_steps(rest->steps),
                     .promise = large_gain});
  autoschedule::StepWriter writer(schedule, target);
  autoschedule::fold_cheap_tensors(writer);
  if (!writer.written().steps.empty()) found.push_back(adding(bare_steps(writer.written().steps)));
  found.push_back(adding({steps::InlineMost{}}));
  const std::vector<StageId> stages = running_order(schedule);
  for (const StageId stage : stages | std::views::reverse | std::views::take(most_stages))
    add_parallel_loops(schedule, stage, found);
  return found;
}

}  // namespace fusescope
