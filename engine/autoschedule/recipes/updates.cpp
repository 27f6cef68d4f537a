// Scatters and writes to slices: elementwise work over the source.
#include "autoschedule/recipes/updates.h"

#include <algorithm>

#include "autoschedule/fold_plan.h"
#include "autoschedule/recipes/recipes.h"
#include "schedule/sharing.h"
#include "schedule/updates.h"

namespace fusescope::autoschedule {
namespace {

constexpr int64_t update_threads = 128;
constexpr int64_t threads_to_fill = 768;  ///< A multiprocessor.
/// Each write of a serial loop may have to wait for the one before.
constexpr int64_t longest_short_axis = 16;

const Op& update_of(const Schedule& schedule, StageId stage) {
  return schedule.stages[stage].parts.front().op;
}

AxisId scattered_axis(const Schedule& schedule, StageId stage) {
  const Op& op = update_of(schedule, stage);
  return is_scatter(op.kind) ? schedule.stages[stage].domain.roots[op.attributes.axis] : AxisId();
}

bool adds_floats(const Op& op) { return op.kind == OpKind::ScatterAdd && !is_whole(op.promoted); }

/// Whether one thread had better make all the writes that can meet, so that they need no atomics or election.
bool keeps_axis_serial(const StepWriter& writer, StageId stage, const Traffic& traffic, AxisId axis) {
  const Op& op = update_of(writer.now(), stage);
  const int64_t length = axis ? writer.extent(stage, axis) : 1;
  if (length == 1 || (adds_floats(op) && is_narrow_float(op.promoted))) return false;
  const bool has_atomic = size_of(op.promoted) >= 4 && !(adds_floats(op) && writer.exact);
  if (length <= longest_short_axis && op.kind != OpKind::Scatter && !has_atomic) return true;
  const int64_t threads = writer.extent(stage, traffic.kept) / length / traffic.lanes;
  return axis != traffic.kept.back() && threads >= threads_to_fill * writer.target.multiprocessors;
}

int64_t lanes_for(const StepWriter& writer, StageId stage, const Traffic& traffic, AxisId atomic_axis) {
  if (traffic.kept.empty()) return 1;
  const Op& op = update_of(writer.now(), stage);
  int64_t lanes = traffic.lanes;
  if (atomic_axis && op.kind != OpKind::Scatter && writer.extent(stage, atomic_axis) > 1) {
    // A warp's atomics should be on neighbours, and only one kind can be wide.
    const bool is_wide = op.kind == OpKind::ScatterAdd && arithmetic_type(op.promoted) == DType::F32 &&
                         !writer.exact && writer.target.capability >= 90;
    lanes = is_wide ? std::min<int64_t>(lanes, 4) : 1;
  }
  // A vector that crosses into the next row has two places to go to.
  const int64_t threads = threads_to_fill * writer.target.multiprocessors;
  while (writer.extent(stage, traffic.kept.back()) % lanes != 0 ||
         (lanes > 2 && writer.extent(stage, traffic.kept) / lanes < threads))
    lanes /= 2;
  return lanes;
}

/// Whether `operand` comes from `base` by ops that could be folded, other than from just the elements that it
/// replaces.
bool comes_from(const Schedule& schedule, const Op& update, TensorId operand) {
  const TensorId base = std::get<TensorId>(update.in.front());
  const std::vector<Expr> shape = source_shape(schedule, update);
  std::set<std::pair<TensorId, bool>> seen;
  for (std::vector pending{std::pair(operand, !is_scatter(update.kind))}; !pending.empty();) {
    const auto [tensor, is_aligned] = pending.back();
    pending.pop_back();
    if (tensor == base) return true;
    const StageId stage = schedule.tensors[tensor].stage;
    if (!stage || !schedule.stages[stage].is_plain() || !seen.emplace(tensor, is_aligned).second) continue;
    const Op& op = update_of(schedule, stage);
    if (is_aligned && op.kind == OpKind::Slice && op.in.front() == update.in.front() &&
        op.attributes.start == update.attributes.start && op.attributes.step == update.attributes.step &&
        schedule.tensors[tensor].shape == shape)
      continue;
    const bool keeps_order =
        is_elementwise(op.kind) || op.kind == OpKind::Squeeze || op.kind == OpKind::Broadcast;
    for (const TensorId next : schedule.stages[stage].operands())
      pending.emplace_back(next, is_aligned && keeps_order);
  }
  return false;
}

bool is_around(const Schedule& schedule, StageId update, StageId other) {
  if (!schedule.stages[update].loops_over_source()) return false;
  const Nest& nest = *schedule.nest;
  const auto is_needed = [&](const Read& read) {
    return reads_base(schedule, update, read) && schedule.tensors[read.tensor].stage == other;
  };
  const Operand& base = update_of(schedule, update).in.front();
  return std::ranges::contains(nest.stages[update].uses, other, &Use::reader) ||
         std::ranges::any_of(nest.stages[update].reads.reads, is_needed) ||
         std::ranges::any_of(nest.stages[other].reads.reads, [&](const Read& read) {
           return read.kind == Read::Kind::Stored && base == Operand(read.tensor);
         });
}

}  // namespace

std::set<StageId> operands_from_bases(const Schedule& schedule) {
  std::set<StageId> found;
  for (const StageId id : schedule.order) {
    if (!schedule.stages[id].loops_over_source()) continue;
    const Op& op = update_of(schedule, id);
    const TensorId base = std::get<TensorId>(op.in.front());
    if (!schedule.tensors[base].stage && !schedule.fusion->is_overwritten(base)) continue;
    for (const Operand& operand : std::span(op.in).subspan(1)) {
      const auto* tensor = std::get_if<TensorId>(&operand);
      if (tensor == nullptr || *tensor == base || !comes_from(schedule, op, *tensor)) continue;
      // What repeats a smaller tensor is still folded.
      StageId stage = schedule.tensors[*tensor].stage;
      while (schedule.stages[stage].kind() == OpKind::Expand ||
             schedule.stages[stage].kind() == OpKind::Broadcast) {
        const TensorId smaller = schedule.stages[stage].operands().front();
        if (smaller == base) break;
        stage = schedule.tensors[smaller].stage;
      }
      found.insert(stage);
    }
  }
  return found;
}

void look_through_short_scatters(StepWriter& writer) {
  constexpr int64_t most_places = 8;
  for (const StageId id : running_order(writer.now())) {
    const Schedule& schedule = writer.now();
    const Op& op = update_of(schedule, id);
    if (op.kind != OpKind::Scatter || !schedule.stages[id].loops_over_source() ||
        !op.attributes.inner.empty() || is_touched(schedule.stages[id]) ||
        schedule.nest->stages[id].uses.empty())
      continue;
    const StageId base = schedule.tensors[std::get<TensorId>(op.in.front())].stage;
    if (!base || !schedule.stages[base].is_plain() ||
        writer.extent(id, scattered_axis(schedule, id)) > most_places)
      continue;
    const std::string name = cat('`', writer.name(id), '`');
    if (writer.decide(Decision::Kind::Partition, {writer.name(id), "per_result"}, true,
                      name + " computed where it is read", name + " stored"))
      writer.add(steps::PerResult{writer.name(id)}, "With so few places to look at, it need not be stored.");
  }
}

bool may_share_kernel(const Schedule& schedule, StageId a, StageId b) {
  return !is_around(schedule, a, b) && !is_around(schedule, b, a);
}

void add_atomically(StepWriter& writer) {
  for (const StageId id : running_order(writer.now())) {
    const Schedule& schedule = writer.now();
    const Stage& stage = schedule.stages[id];
    const Op& op = update_of(schedule, id);
    if (!stage.loops_over_source() || !adds_floats(op) || stage.parts.front().form != OpForm::Plain) continue;
    const AxisId axis = scattered_axis(schedule, id);
    const Table<AxisId, bool> along = stage.domain.descent({&axis, 1});
    const auto is_spread = [&](AxisId loop) {
      return along[loop] && is_launched(running_loop(schedule, id, loop).parallel);
    };
    if (writer.extent(id, axis) > 1 &&
        (is_narrow_float(op.promoted) || std::ranges::any_of(stage.domain.loops, is_spread)))
      writer.add(steps::Atomic{writer.name(id)},
                 "Sums that are the same in any order take four more kernels.");
  }
}

std::vector<StageId> schedule_update(StepWriter& writer, StageId lead, const Table<StageId, bool>& open) {
  KernelGroup group = gather_group(writer.now(), lead, open);
  Traffic traffic = traffic_of(writer, lead);
  const AxisId axis = scattered_axis(writer.now(), lead);
  const AxisId serial = keeps_axis_serial(writer, lead, traffic, axis) ? axis : AxisId();
  const bool is_innermost = serial && serial == traffic.kept.back();
  std::erase(traffic.kept, serial);
  const int64_t lanes = is_innermost ? 1 : lanes_for(writer, lead, traffic, serial ? AxisId() : axis);

  writer.specialize(lead, inner_axes(traffic.kept), "Indices then divide by constants.");
  const AxisId flat = writer.merge(lead, traffic.kept, "flat", "One run of the elements that are written.");
  const Halves vector =
      writer.split(lead, flat, lanes, {"vector", "element"}, cat("A thread takes ", lanes, " neighbours."));
  const Halves block = writer.split(lead, vector.outer, update_threads, {"block", "thread"},
                                    "Small blocks fill every multiprocessor evenly.");
  writer.reorder(lead, {block.outer, block.inner, serial, vector.inner},
                 "One thread makes all the writes that can go to one place.");
  writer.parallelize(lead, block.outer, Parallel::BIDx, "A block for each piece.");
  writer.parallelize(lead, block.inner, Parallel::TIDx, "Neighbouring threads take neighbouring elements.");
  writer.parallelize(lead, vector.inner, Parallel::Vectorize, "Wide loads and stores.");
  writer.spread(lead, group.others);
  close_kernel(writer, group.members());
  return group.members();
}

}  // namespace fusescope::autoschedule
