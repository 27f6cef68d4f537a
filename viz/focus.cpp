#include "viz/focus.h"

#include "base/text.h"

namespace fusescope::viz {
namespace {

/// More cards than this are hard to read at once.
constexpr size_t small_fusion = 40;
constexpr size_t small_neighbourhood = 24;

Table<TensorId, std::vector<TensorId>> neighbours_of(const Schedule& schedule) {
  Table<TensorId, std::vector<TensorId>> neighbours(schedule.tensors.size());
  for (const StageId id : schedule.order) {
    const Stage& stage = schedule.stages[id];
    for (const TensorId operand : stage.operands()) {
      for (const TensorId result : stage.results()) {
        neighbours[operand].push_back(result);
        neighbours[result].push_back(operand);
      }
    }
  }
  return neighbours;
}

TensorId centre_of(const Schedule& schedule, const Focus& focus) {
  if (focus.centre && focus.centre.index() < schedule.tensors.size()) return focus.centre;
  const std::vector<Output>& outputs = schedule.fusion->outputs;
  return outputs.empty() ? TensorId(schedule.tensors.size() - 1) : outputs.front().tensor;
}

}  // namespace

Neighbourhood neighbourhood(const Schedule& schedule, const Focus& focus) {
  const size_t total = schedule.tensors.size();
  const bool automatic = focus.radius == Focus::automatic;
  const bool all = total == 0 || focus.radius == Focus::everything || (automatic && total <= small_fusion);
  Neighbourhood result{.shown = Table<TensorId, bool>(total, all),
                       .hidden_neighbours = Table<TensorId, int>(total)};
  if (all) return result;

  const Table<TensorId, std::vector<TensorId>> neighbours = neighbours_of(schedule);
  const TensorId centre = centre_of(schedule, focus);
  std::vector<std::pair<TensorId, int>> reached = {{centre, 0}};
  result.shown[centre] = true;
  for (size_t next = 0; next < reached.size(); ++next) {
    const auto [tensor, distance] = reached[next];
    for (const TensorId neighbour : neighbours[tensor]) {
      if (result.shown[neighbour]) continue;
      if (automatic ? reached.size() >= small_neighbourhood : distance >= focus.radius) {
        ++result.hidden_neighbours[tensor];
      } else {
        result.shown[neighbour] = true;
        reached.emplace_back(neighbour, distance + 1);
      }
    }
  }
  if (reached.size() < total) {
    result.caption =
        cat(reached.size(), " of ", total, " tensors, around ", schedule.tensors[centre].name, ".");
  }
  return result;
}

}  // namespace fusescope::viz
