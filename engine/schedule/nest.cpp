#include "schedule/nest.h"

#include <algorithm>

namespace fusescope {

std::vector<AxisId> RunDomain::tile_axes(int outer) const {
  const Table<AxisId, bool> above = ancestry(std::span(loops).first(outer));
  Table<AxisId, bool> open(axes.size());
  for (const AxisId axis : logical) {
    if (axis) open[axis] = true;
  }
  for (const Window& window : windows) {
    open[window.axis] = false;
    open[window.tile] = true;
  }
  for (const Transform& transform : transforms) {
    if (transform.is_split() && above[transform.whole]) open[transform.outer] = open[transform.inner] = true;
  }
  std::vector<AxisId> tile;
  for (const AxisId axis : axes.ids()) {
    if (open[axis] && !above[axis] && !ghost[axis]) tile.push_back(axis);
  }
  return tile;
}

int StageNest::reduction_depth() const {
  const auto reduces = [&](AxisId loop) { return domain.axes[loop].is_reduction(); };
  return static_cast<int>(std::ranges::find_if(domain.loops, reduces) - domain.loops.begin());
}

int Nest::common_depth(StageId a, StageId b) const {
  return static_cast<int>(std::ranges::mismatch(stages[a].path, stages[b].path).in1 - stages[a].path.begin());
}

}  // namespace fusescope
