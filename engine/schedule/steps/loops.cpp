// split, merge, reorder and parallelize. A loop that several stages share changes for all of them.
#include <algorithm>

#include "base/text.h"
#include "schedule/index_maps.h"
#include "schedule/sharing.h"
#include "schedule/step_call.h"

namespace fusescope::steps {
namespace {

Result<void> check_unbound(const StepCall& call, AxisId axis, std::string_view change) {
  const StageId stage = call.stage_id();
  const Nest& nest = *call.schedule.nest;
  const Domain& domain = call.schedule.stages[stage].domain;
  const int depth = depth_of(nest, stage, axis);
  const Parallel type =
      depth < 0 ? domain.axes[axis].parallel : nest.loops[nest.stages[stage].path[depth]].parallel;
  if (!is_launched(type)) return {};
  return call.refuse(
      "axis-is-parallel",
      cat(call.axis_text(axis), " is ", name_of(type), ", and it is unclear what would be after a ", change),
      {{cat("parallelize ", call.word(), ' ', domain.position_of(axis), " serial"), "frees the axis first"}},
      {axis});
}

void pass_type_on(Domain& domain, AxisId from, AxisId to) {
  Axis& source = domain.axes[from];
  if (source.parallel == Parallel::Serial) return;
  domain.axes[to].parallel = std::exchange(source.parallel, Parallel::Serial);
  domain.axes[to].parallel_step = source.parallel_step;
}

/// Whether the loop is one of the extra ones that a stage sits inside.
bool is_extra_loop(const Schedule& schedule, StageId stage, int depth) {
  const int inlined = schedule.nest->stages[stage].domain.depth;
  return depth < inlined && depth >= inlined - schedule.stages[stage].placement.extra_loops;
}

}  // namespace

Result<void> split(StepCall& call) {
  const AxisId axis = call.stage().domain.loops[call.number("AXIS")];
  if (auto unbound = check_unbound(call, axis, "split"); !unbound) return unbound;
  if (call.has("trim") && !std::ranges::contains(call.stage().domain.roots, axis)) {
    return call.refuse("trim-not-root",
                       cat("only an axis that is not yet split or merged has a margin to trim, and ",
                           call.axis_text(axis), " is not one"),
                       {}, {axis});
  }
  const int depth = depth_of(*call.schedule.nest, call.stage_id(), axis);
  for (const Sharer& sharer : sharers_of(call.schedule, call.stage_id(), axis)) {
    Stage& stage = call.schedule.stages[sharer.stage];
    if (!sharer.axis) {
      if (is_extra_loop(call.schedule, sharer.stage, depth)) ++stage.placement.extra_loops;
      continue;
    }
    Transform cut{.factor = call.one("FACTOR").factor, .factor_is_outer = call.has("outer")};
    const auto root = std::ranges::find(stage.domain.roots, sharer.axis);
    if (call.has("trim") && root != stage.domain.roots.end()) {
      const Margin margin = root_margins(call.schedule, stage)[root - stage.domain.roots.begin()];
      cut.trim_start = margin.start;
      cut.trim_stop = margin.stop;
    }
    if (stage.domain.position_of(sharer.axis) < stage.placement.position) ++stage.placement.position;
    pass_type_on(stage.domain, sharer.axis, stage.domain.split(sharer.axis, cut, call.step).inner);
  }
  return {};
}

Result<void> merge(StepCall& call) {
  const Domain& domain = call.stage().domain;
  const int first = call.number("AXIS");
  const int second = call.has("INNER") ? call.number("INNER") : first + 1;
  if (std::cmp_equal(second, domain.loops.size()) || first == second) {
    std::vector<Fix> fixes;
    if (first > 0)
      fixes.push_back({cat("merge ", call.word(), ' ', first - 1), "merges it with the axis before it"});
    return call.refuse("merge-needs-two",
                       cat(call.axis_text(domain.loops[first]),
                           first == second ? " cannot be merged with itself"
                                           : " is the last, so none follows to merge with"),
                       fixes, {domain.loops[first]});
  }
  const AxisId outer = domain.loops[first];
  const AxisId inner = domain.loops[second];
  const auto mixes = [](const Axis& a, const Axis& b) { return a.kind != b.kind && !a.unit && !b.unit; };
  if (mixes(domain.axes[outer], domain.axes[inner])) {
    std::vector<Fix> fixes;
    for (int other = 0; std::cmp_less(other, domain.loops.size()); ++other) {
      if (other == first || domain.loop(other).kind != domain.axes[outer].kind) continue;
      fixes.push_back({cat("merge ", call.word(), ' ', first, ' ', other),
                       cat("merges it with ", domain.loop(other).name)});
    }
    return call.refuse("merge-mixes-reduction",
                       cat("cannot merge ", call.axis_text(outer), " with axis ", second, " (",
                           domain.axes[inner].name, "): only one is reduced"),
                       fixes, {outer, inner});
  }
  for (const AxisId axis : {outer, inner}) {
    if (auto unbound = check_unbound(call, axis, "merge"); !unbound) return unbound;
  }
  const std::vector<Sharer> inside = sharers_of(call.schedule, call.stage_id(), inner);
  for (const Sharer& sharer : sharers_of(call.schedule, call.stage_id(), outer)) {
    const auto other = std::ranges::find(inside, sharer.stage, &Sharer::stage);
    Stage& stage = call.schedule.stages[sharer.stage];
    if (other == inside.end() || !sharer.axis || !other->axis) continue;
    if (mixes(stage.domain.axes[sharer.axis], stage.domain.axes[other->axis])) continue;
    const int last = std::max(stage.domain.position_of(sharer.axis), stage.domain.position_of(other->axis));
    if (last < stage.placement.position) --stage.placement.position;
    const AxisId whole = stage.domain.merge(sharer.axis, other->axis, call.step).whole;
    pass_type_on(stage.domain, sharer.axis, whole);
    pass_type_on(stage.domain, other->axis, whole);
  }
  return {};
}

Result<void> reorder(StepCall& call) {
  const std::vector<AxisId> before = call.stage().domain.loops;
  std::vector<AxisId> after;
  for (const StepArgument& position : call.all("AXIS")) {
    const AxisId axis = before[position.number];
    if (std::ranges::contains(after, axis))
      return call.refuse("reorder-twice", cat(call.axis_text(axis), " is listed twice"), {}, {axis});
    after.push_back(axis);
  }
  if (after.size() < before.size()) {
    std::string whole = spell_step(call);
    for (size_t k = 0; k < before.size(); ++k)
      whole += std::ranges::contains(after, before[k]) ? "" : cat(' ', k);
    return call.refuse(
        "reorder-incomplete",
        cat(call.quoted(), " has ", before.size(), " axes, and the new order must list them all"),
        {{whole, "puts the others last"}});
  }
  std::map<StageId, std::vector<AxisId>> orders;
  for (const AxisId axis : after) {
    for (const Sharer& sharer : sharers_of(call.schedule, call.stage_id(), axis)) {
      if (sharer.axis) orders[sharer.stage].push_back(sharer.axis);
    }
  }
  for (const auto& [stage, order] : orders) {
    auto next = order.begin();
    for (AxisId& loop : call.schedule.stages[stage].domain.loops) {
      if (std::ranges::contains(order, loop)) loop = *next++;
    }
  }
  return {};
}

Result<void> parallelize(StepCall& call) {
  const AxisId axis = call.stage().domain.loops[call.number("AXIS")];
  const auto type = static_cast<Parallel>(call.number("TYPE"));
  if (call.has("pad") && type != Parallel::TIDx) {
    return call.refuse("pad-needs-tidx", "only TIDx can be padded to whole warps", {}, {axis});
  }
  for (const Sharer& sharer : sharers_of(call.schedule, call.stage_id(), axis)) {
    Domain& domain = call.schedule.stages[sharer.stage].domain;
    if (const AxisId other = other_axis_with(domain, sharer.axis, type)) {
      const std::string word = step_word(call.schedule.name_of(sharer.stage));
      auto refusal = call.refuse(
          "type-twice",
          cat(axis_text(call.schedule, sharer.stage, other), " is ", name_of(domain.axes[other].parallel),
              " already",
              sharer.stage == call.stage_id() ? ""
                                              : cat(", and it is computed inside ", call.axis_text(axis))),
          {{cat("parallelize ", word, ' ', domain.position_of(other), " serial"), "frees the type"}}, {axis});
      refusal.error().highlights.push_back({call.schedule.stages[sharer.stage].tensor(), other});
      return refusal;
    }
    if (!sharer.axis) continue;
    Axis& bound = domain.axes[sharer.axis];
    bound.parallel = type;
    bound.padded = call.has("pad");
    bound.parallel_step = call.step;
  }
  return {};
}

}  // namespace fusescope::steps
