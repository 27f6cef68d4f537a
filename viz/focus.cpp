#include "viz/focus.h"

#include <algorithm>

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

TensorId centre_of(const Schedule& schedule, const Focus& focus, const Table<TensorId, bool>& allowed) {
  if (focus.centre && focus.centre.index() < allowed.size() && allowed[focus.centre]) return focus.centre;
  for (const Output& output : schedule.fusion->outputs) {
    if (allowed[output.tensor]) return output.tensor;
  }
  return TensorId(std::find(allowed.rbegin(), allowed.rend(), true).base() - allowed.begin() - 1);
}

}  // namespace

Neighbourhood neighbourhood(const Schedule& schedule, const Focus& focus) {
  const size_t count = schedule.tensors.size();
  const bool is_narrowed = focus.within.size() == count && std::ranges::count(focus.within, true) > 0;
  const Table<TensorId, bool> allowed = is_narrowed ? focus.within : Table<TensorId, bool>(count, true);
  const auto total = static_cast<size_t>(std::ranges::count(allowed, true));
  const bool automatic = focus.radius == Focus::automatic;
  const bool all = total == 0 || focus.radius == Focus::everything || (automatic && total <= small_fusion);
  Neighbourhood result{.shown = all ? allowed : Table<TensorId, bool>(count),
                       .hidden_neighbours = Table<TensorId, int>(count)};
  if (all && total < count) result.caption = cat("The ", total, " tensors of one kernel.");
  if (all) return result;

  const Table<TensorId, std::vector<TensorId>> neighbours = neighbours_of(schedule);
  const TensorId centre = centre_of(schedule, focus, allowed);
  std::vector<std::pair<TensorId, int>> reached = {{centre, 0}};
  result.shown[centre] = true;
  for (size_t next = 0; next < reached.size(); ++next) {
    const auto [tensor, distance] = reached[next];
    for (const TensorId neighbour : neighbours[tensor]) {
      if (result.shown[neighbour] || !allowed[neighbour]) continue;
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
