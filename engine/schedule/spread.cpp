// Following the axis maps through a whole fusion.
#include <algorithm>
#include <queue>

#include "schedule/index_maps.h"
#include "schedule/replay.h"

namespace fusescope {
namespace {

/// A stage, or an input, with the source's axis for each of its own that has one.
struct Reached {
  size_t node = 0;
  size_t rank = 0;  ///< In file order.
  size_t turn = 0;
  std::vector<AxisPair> pairs;

  bool operator<(const Reached& other) const {
    return std::tuple(pairs.size(), other.rank, other.turn) < std::tuple(other.pairs.size(), rank, turn);
  }
};

/// Adds the axes that an rfactor kept, where the source was cut in the same way.
void add_kept_axes(const Domain& source, const Domain& domain, std::vector<AxisPair>& pairs) {
  if (std::ranges::none_of(domain.transforms, &Transform::locked)) return;
  const AxisMatch match = match_axes(source, domain, pairs);
  for (const AxisId axis : domain.logical) {
    if (!axis || std::ranges::contains(pairs, axis, &AxisPair::target)) continue;
    const auto found = std::ranges::find(match.target, past_unit_merges(domain, axis));
    if (found != match.target.end()) pairs.push_back({AxisId(found - match.target.begin()), axis});
  }
}

/// The stages that come before `source` only by way of a cut, or after it by way of one.
std::vector<StageId> beyond_cuts(const Schedule& schedule, std::span<const OperandAxes> edges,
                                 StageId source) {
  enum Path : uint8_t { None, Across, Direct };
  Table<StageId, Path> before(schedule.stages.size(), None);
  before[source] = Direct;
  for (auto edge = edges.rbegin(); edge != edges.rend(); ++edge) {
    const StageId producer = schedule.tensors[edge->operand].stage;
    if (!producer) continue;
    const Path path = std::min(before[edge->reader], schedule.stages[producer].is_cut() ? Across : Direct);
    before[producer] = std::max(before[producer], path);
  }
  Table<StageId, bool> after(schedule.stages.size());
  Table<StageId, bool> cut_off(schedule.stages.size());
  after[source] = true;
  for (const OperandAxes& edge : edges) {
    const StageId producer = schedule.tensors[edge.operand].stage;
    if (!producer || !after[producer]) continue;
    after[edge.reader] = true;
    if (cut_off[producer] || schedule.stages[producer].is_cut()) cut_off[edge.reader] = true;
  }
  std::vector<StageId> beyond = schedule.order;
  std::erase_if(beyond, [&](StageId stage) { return before[stage] != Across && !cut_off[stage]; });
  return beyond;
}

}  // namespace

std::vector<OperandAxes> operand_axes(const Schedule& schedule) {
  std::vector<OperandAxes> all;
  for (const StageId id : schedule.order) {
    const Stage& reader = schedule.stages[id];
    for (const Part& part : reader.parts) {
      const std::vector<TensorId> operands = part_operands(part);
      for (size_t k = 0; k < operands.size(); ++k) {
        if (!operands[k]) continue;
        const ScheduledTensor& operand = schedule.tensors[operands[k]];
        std::vector<AxisId> axes;
        for (size_t axis = 0; axis < operand.shape.size(); ++axis) {
          const AxisId own =
              operand.stage ? schedule.stages[operand.stage].domain.logical[axis] : AxisId(axis);
          axes.push_back(operand.shape[axis].is(1) ? AxisId() : own);
        }
        const OperandMap map = operand_map(schedule, reader, part, k);
        if (map.lookup_axis >= 0) axes[map.lookup_axis] = {};
        all.push_back({id, operands[k], pair_axes(reader.domain, axes, map.index)});
      }
    }
  }
  return all;
}

Table<StageId, std::vector<AxisPair>> spread_axes(const Schedule& schedule, StageId source) {
  const size_t stage_count = schedule.stages.size();
  const auto node_of = [&](TensorId tensor) {
    const StageId stage = schedule.tensors[tensor].stage;
    return stage ? stage.index() : stage_count + tensor.index();
  };
  const std::vector<OperandAxes> edges = operand_axes(schedule);
  std::vector<std::vector<const OperandAxes*>> touching(stage_count + schedule.tensors.size());
  for (const OperandAxes& edge : edges) {
    const StageId producer = schedule.tensors[edge.operand].stage;
    if (producer && schedule.stages[producer].is_cut()) continue;
    touching[edge.reader.index()].push_back(&edge);
    touching[node_of(edge.operand)].push_back(&edge);
  }
  std::vector<size_t> rank(touching.size());
  for (size_t k = 0; k < schedule.order.size(); ++k) rank[schedule.order[k].index()] = k + 1;

  // An input that both sides of a cut read is no way round it.
  std::vector<bool> done(touching.size());
  for (const StageId stage : beyond_cuts(schedule, edges, source)) done[stage.index()] = true;

  const Domain& from = schedule.stages[source].domain;
  Reached start{source.index()};
  for (const AxisId root : from.roots) start.pairs.push_back({root, root});
  std::priority_queue<Reached> pending;
  pending.push(std::move(start));
  Table<StageId, std::vector<AxisPair>> found(stage_count);
  for (size_t turn = 0; !pending.empty();) {
    Reached here = pending.top();
    pending.pop();
    if (done[here.node]) continue;
    done[here.node] = true;
    if (here.node < stage_count) {
      add_kept_axes(from, schedule.stages[StageId(here.node)].domain, here.pairs);
      found[StageId(here.node)] = here.pairs;
    }
    for (const OperandAxes* edge : touching[here.node]) {
      const bool upwards = edge->reader.index() == here.node;
      const size_t node = upwards ? node_of(edge->operand) : edge->reader.index();
      if (done[node]) continue;
      Reached next{node, rank[node], ++turn};
      for (const AxisPair& pair : edge->pairs) {
        const auto known =
            std::ranges::find(here.pairs, upwards ? pair.source : pair.target, &AxisPair::target);
        if (known != here.pairs.end())
          next.pairs.push_back({known->source, upwards ? pair.target : pair.source});
      }
      if (!next.pairs.empty()) pending.push(std::move(next));
    }
  }
  return found;
}

}  // namespace fusescope
