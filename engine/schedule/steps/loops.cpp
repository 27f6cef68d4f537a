// split, merge, reorder and parallelize. A loop that several stages share changes for all of them.
#include <algorithm>

#include "base/text.h"
#include "schedule/index_maps.h"
#include "schedule/sharing.h"
#include "schedule/step_call.h"

namespace fusescope::steps {
namespace {

Parallel running_type(const StepCall& call, AxisId axis) {
  return running_loop(call.schedule, call.stage_id(), axis).parallel;
}

void pass_type_on(Domain& domain, AxisId from, AxisId to) {
  Axis& source = domain.axes[from];
  if (source.parallel == Parallel::Serial) return;
  domain.axes[to].parallel = std::exchange(source.parallel, Parallel::Serial);
  domain.axes[to].padded = std::exchange(source.padded, false);
  domain.axes[to].parallel_step = source.parallel_step;
}

bool mixes_kinds(const Axis& a, const Axis& b) { return a.kind != b.kind && !a.unit && !b.unit; }

bool has_two_types(const StepCall& call, AxisId a, AxisId b) {
  const auto [first, second] = std::minmax({running_type(call, a), running_type(call, b)});
  return first != second && first != Parallel::Serial && second != Parallel::Serial;
}

/// The merges of one of `T`'s axes that would be accepted, each in the order of the loops.
std::vector<Fix> possible_merges(const StepCall& call, int position) {
  const Domain& domain = call.schedule.stages[call.stage_id()].domain;
  std::vector<Fix> fixes;
  for (int other = 0; std::cmp_less(other, domain.loops.size()); ++other) {
    if (other == position || mixes_kinds(domain.loop(position), domain.loop(other)) ||
        has_two_types(call, domain.loops[position], domain.loops[other])) {
      continue;
    }
    fixes.push_back(
        {cat("merge ", call.word(), ' ', std::min(position, other), ' ', std::max(position, other)),
         cat("merges it with ", domain.loop(other).name)});
  }
  return fixes;
}

std::string without_last_word(const StepCall& call) {
  const std::string line = spell_step(call);
  return line.substr(0, line.rfind(' '));
}

/// The axes listed so far, once each, and then the others.
Fix completed_order(const StepCall& call, int count) {
  std::vector<int64_t> order;
  const auto add = [&](int64_t position) {
    if (!std::ranges::contains(order, position)) order.push_back(position);
  };
  for (const StepArgument& position : call.all("AXIS")) add(position.number);
  for (int position = 0; position < count; ++position) add(position);
  return {cat("reorder ", call.word(), ' ', join(order, " ")), "lists each axis once, the others last"};
}

/// Whether the loop is one of the extra ones that a stage sits inside.
bool is_extra_loop(const Schedule& schedule, StageId stage, int depth) {
  const int inlined = schedule.nest->stages[stage].domain.depth;
  return depth < inlined && depth >= inlined - schedule.stages[stage].placement.extra_loops;
}

}  // namespace

Result<void> split(StepCall& call) {
  const AxisId axis = call.stage().domain.loops[call.number("AXIS")];

  // A merge makes room for another split, so it is the transforms that are counted.
  constexpr size_t most_axes = 256;
  if (call.stage().domain.axes.size() >= most_axes) {
    return call.refuse("axis-limit",
                       cat("a tensor's splits and merges can make at most ", most_axes, " axes"), {}, {axis});
  }
  if (call.has("trim") && !std::ranges::contains(call.stage().domain.roots, axis)) {
    return call.refuse("trim-not-root",
                       cat("only an axis that is not yet split or merged has a margin to trim, and ",
                           call.axis_text(axis), " is not one"),
                       {{without_last_word(call), "splits all of it"}}, {axis});
  }
  const int depth = depth_of(*call.schedule.nest, call.stage_id(), axis);
  // The half of the given size keeps the type, except that blocks stay outermost.
  const bool outer_keeps_type = call.has("outer") || is_block(running_type(call, axis));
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

    const Transform made = stage.domain.split(sharer.axis, cut, call.step);
    pass_type_on(stage.domain, sharer.axis, outer_keeps_type ? made.outer : made.inner);
  }
  return {};
}

Result<void> merge(StepCall& call) {
  const Domain& domain = call.stage().domain;
  const int first = call.number("AXIS");
  const int second = call.has("INNER") ? call.number("INNER") : first + 1;
  if (std::cmp_equal(second, domain.loops.size()) || first == second) {
    const std::vector<Fix> fixes = possible_merges(call, first);
    return call.refuse("merge-needs-two",
                       cat(call.axis_text(domain.loops[first]),
                           first == second ? " cannot be merged with itself"
                                           : " is the last, so none follows to merge with"),
                       fixes, {domain.loops[first]});
  }
  const AxisId outer = domain.loops[first];
  const AxisId inner = domain.loops[second];
  if (mixes_kinds(domain.axes[outer], domain.axes[inner])) {
    const std::vector<Fix> fixes = possible_merges(call, first);
    return call.refuse("merge-mixes-reduction",
                       cat("cannot merge ", call.axis_text(outer), " with axis ", second, " (",
                           domain.axes[inner].name, "): only one is reduced"),
                       fixes, {outer, inner});
  }
  if (has_two_types(call, outer, inner)) {
    return call.refuse(
        "merge-mixes-types",
        cat("cannot merge ", call.axis_text(outer), ", which is ", name_of(running_type(call, outer)),
            ", with axis ", second, ", which is ", name_of(running_type(call, inner))),
        {{cat("parallelize ", call.word(), ' ', first, " serial"), "leaves one type for the merged axis"}},
        {outer, inner});
  }
  const std::vector<Sharer> inside = sharers_of(call.schedule, call.stage_id(), inner);
  for (const Sharer& sharer : sharers_of(call.schedule, call.stage_id(), outer)) {
    const auto other = std::ranges::find(inside, sharer.stage, &Sharer::stage);
    Stage& stage = call.schedule.stages[sharer.stage];
    if (other == inside.end() || !sharer.axis || !other->axis) continue;
    if (mixes_kinds(stage.domain.axes[sharer.axis], stage.domain.axes[other->axis])) continue;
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
      return call.refuse("reorder-twice", cat(call.axis_text(axis), " is listed twice"),
                         {completed_order(call, std::ssize(before))}, {axis});
    after.push_back(axis);
  }
  if (after.size() < before.size()) {
    return call.refuse(
        "reorder-incomplete",
        cat(call.quoted(), " has ", before.size(), " axes, and the new order must list them all"),
        {completed_order(call, std::ssize(before))});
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
    return call.refuse("pad-needs-tidx",
                       cat("only TIDx can be padded to whole warps, and ", call.axis_text(axis), " would be ",
                           name_of(type)),
                       {{without_last_word(call), "leaves it unpadded"}}, {axis});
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
    if (bound.parallel == type && bound.padded == call.has("pad")) continue;
    bound.parallel = type;
    bound.padded = call.has("pad");
    bound.parallel_step = call.step;
  }
  return {};
}

}  // namespace fusescope::steps
