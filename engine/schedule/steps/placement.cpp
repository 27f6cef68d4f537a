// The steps that say where a tensor is computed. They state requests; `plan.h` grants or refuses them.
#include <algorithm>
#include <ranges>

#include "base/text.h"
#include "fusion/op_table.h"
#include "schedule/replay.h"
#include "schedule/sharing.h"
#include "schedule/step_call.h"
#include "schedule/step_kinds.h"

namespace fusescope::steps {
namespace {

/// The stages on a path from `first` to `last`, without `last`.
std::vector<StageId> stages_between(const Schedule& schedule, StageId first, StageId last) {
  std::vector<StageId> feeding = std::ranges::to<std::vector>(producers_of(schedule, last, first));
  schedule.order.sort(feeding);
  std::set<StageId> on_path;
  const auto is_on_path = [&](TensorId operand) { return on_path.contains(schedule.tensors[operand].stage); };
  std::vector<StageId> between;
  for (const StageId stage : feeding) {
    if (stage != first && std::ranges::none_of(schedule.stages[stage].operands(), is_on_path)) continue;
    on_path.insert(stage);
    if (!schedule.stages[stage].placement.folded) between.push_back(stage);
  }
  return between;
}

/// The sums that follow one running maximum need its loops, though they lie on no path to `host`.
std::vector<StageId> with_rescaled_sums(const Schedule& schedule, const PlacementRequests& requests,
                                        StageId host) {
  std::set<StageId> stages;
  for (const StageId stage : std::views::keys(requests)) {
    stages.insert(stage);
    if (const Part& part = schedule.stages[stage].parts.front(); part.is_running)
      std::ranges::copy(schedule.nest->readers[part.op.out.back()], std::inserter(stages, stages.end()));
  }
  stages.erase(host);
  return {stages.begin(), stages.end()};
}

Result<void> inline_in(StepCall& call, const Inline& step) {
  const StageId host = call.stage_of(*step.host);
  const auto inline_most_fix = [&] {
    return fix_by(InlineMost{{step.tensor}}, "computes it inside its own readers' loops");
  };
  const std::vector<StageId> path = stages_between(call.schedule, call.stage_id(), host);
  if (path.empty()) {
    return call.refuse("inline-not-reader", cat('`', *step.host, "` is not computed from ", call.quoted()),
                       {inline_most_fix()});
  }
  if (call.schedule.stages[host].placement.folded) {
    return call.refuse("inline-in-folded",
                       cat('`', *step.host, "` is folded, so it has no loops; name one of its readers"),
                       {inline_most_fix()});
  }
  const auto position = static_cast<int>(step.loops.position);
  const int depth = depth_at(call.schedule, host, position);
  for (const StageId stage : path) {
    if (stage != call.stage_id() && call.schedule.nest->common_depth(stage, host) >= depth) continue;
    call.requests[stage] = {PlacementRequest::Kind::Depth, depth};
    call.schedule.stages[stage].placement.by_hand = true;
  }
  // Loops that fit already are kept, with all that the user made of the inner ones.
  call.second_try = [host, position](StepCall& again) {
    const std::vector<StageId> stages = with_rescaled_sums(again.schedule, again.requests, host);
    auto pairs = spread_axes(again.schedule, host, stages);
    const Domain& source = again.schedule.stages[host].domain;
    for (const StageId stage : stages) {
      replay(again.schedule, again.schedule.stages[stage],
             {&source, static_cast<size_t>(position), pairs[stage], 0, again.step});
    }
  };
  return {};
}

/// The named stages, or all that were not placed by hand.
std::vector<StageId> bulk_targets(StepCall& call, const Names& named) {
  Schedule& schedule = call.schedule;
  std::vector<StageId> targets;
  for (const std::string& name : named) {
    targets.push_back(call.stage_of(name));
    schedule.stages[targets.back()].placement = {};
  }
  if (!targets.empty()) return targets;
  std::ranges::copy_if(schedule.order, std::back_inserter(targets), [&](StageId stage) {
    return !schedule.stages[stage].placement.by_hand && !schedule.stages[stage].placement.folded;
  });
  return targets;
}

}  // namespace

Result<void> Inline::apply(StepCall& call) const {
  call.stage().placement = {.by_hand = true, .step = call.step};
  if (host) return inline_in(call, *this);
  call.requests[call.stage_id()] = {PlacementRequest::Kind::Position, static_cast<int>(loops.position)};
  return {};
}

Result<void> InlineAt::apply(StepCall& call) const {
  const Domain& source = call.stage().domain;
  const auto outer = std::span(source.loops).first(loops.position);
  std::vector<StageId> stages = bulk_targets(call, targets);
  if (stages.empty()) return {};
  call.schedule.order.sort(stages);
  auto pairs = spread_axes(call.schedule, call.stage_id(), stages);
  const std::set<StageId> producers = producers_of(call.schedule, call.stage_id(), stages.front());
  for (const StageId id : stages) {
    if (pairs[id].empty() && !producers.contains(id)) continue;
    Stage& stage = call.schedule.stages[id];
    const AxisMatch match = match_axes(source, stage.domain, pairs[id]);
    const auto is_shared = [&](AxisId loop) {
      return stage.domain.axes[loop].unit ||
             std::ranges::contains(outer, loop, [&](AxisId axis) { return match.target[axis]; });
    };
    const auto count = std::ranges::find_if_not(stage.domain.loops, is_shared) - stage.domain.loops.begin();
    call.requests[id] = {PlacementRequest::Kind::Deepest, static_cast<int>(count),
                         static_cast<int>(loops.position)};
    stage.placement.step = call.step;
  }
  return {};
}

Result<void> InlineMost::apply(StepCall& call) const {
  for (const StageId id : bulk_targets(call, targets)) {
    Stage& stage = call.schedule.stages[id];
    call.requests[id] = {PlacementRequest::Kind::Deepest, static_cast<int>(stage.domain.loops.size())};
    stage.placement.step = call.step;
  }
  return {};
}

Result<void> Fold::apply(StepCall& call) const {
  for (const std::string& name : tensors) {
    const StageId id = call.stage_of(name);
    Stage& stage = call.schedule.stages[id];

    const auto refuse = [&](std::string_view code, std::string_view cause, std::vector<Fix> fixes) {
      auto refusal = call.refuse(code, cat('`', name, "` cannot be folded: ", cause), std::move(fixes));
      refusal.error().highlights = {{call.schedule.find(name)}};
      return refusal;
    };
    if (!stage.is_plain()) {
      return refuse("fold-reduction",
                    cat("it is a ", stage.is_reduction() ? "reduction" : spec_of(stage.kind()).family,
                        ", which needs loops of its own"),
                    {fix_by(InlineMost{{name}}, "computes it inside its readers' loops")});
    }
    if (call.schedule.is_output(id)) {
      return refuse(
          "fold-output", "it is an output, so it must be stored",
          {fix_by(CacheFork{name, unused_name(call.schedule, name + "_out")}, "stores a copy instead")});
    }
    if (stage.is_cut()) return refuse("fold-cut", "the kernel is cut after it, so it must be stored", {});
    stage.placement = {.folded = true, .by_hand = true, .step = call.step};
  }
  return {};
}

Result<void> Cut::apply(StepCall& call) const {
  call.stage().cut_step = off ? -1 : call.step;
  if (!off) call.stage().placement = {.step = call.step};
  return {};
}

}  // namespace fusescope::steps
