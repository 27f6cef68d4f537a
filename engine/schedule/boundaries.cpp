#include "schedule/boundaries.h"

#include <algorithm>
#include <set>

#include "schedule/find_uses.h"

namespace fusescope {

std::vector<StageId> resumed_after(const Schedule& schedule, StageId stage) {
  if (schedule.fusion->boundaries.empty() || !schedule.is_output(stage)) return {};
  std::set<TensorId> awaited;
  for (const TensorId result : schedule.stages[stage].results())
    awaited.insert(schedule.tensors[result].output);
  std::vector<TensorId> resumed;
  for (const Boundary& boundary : schedule.fusion->boundaries) {
    if (std::ranges::none_of(boundary.in, [&](TensorId operand) { return awaited.contains(operand); }))
      continue;
    awaited.insert(boundary.out.begin(), boundary.out.end());
    resumed.insert(resumed.end(), boundary.out.begin(), boundary.out.end());
  }
  std::vector<StageId> readers = stored_readers(schedule, *schedule.nest, resumed);
  std::erase_if(readers, [&](StageId reader) {
    return !schedule.nest->stages[reader].runs || schedule.order.rank(reader) <= schedule.order.rank(stage);
  });
  return readers;
}

}  // namespace fusescope
