#include "autoschedule/downstream.h"

#include <algorithm>

#include "schedule/boundaries.h"

namespace fusescope::autoschedule {

Downstream::Downstream(const Schedule& schedule, std::span<const StageId> members)
    : schedule_(&schedule), members_(members.begin(), members.end()) {
  for (const StageId member : members) pending_.emplace(schedule.order.rank(member), member);
}

bool Downstream::is_beyond(StageId stage) {
  while (!pending_.empty() && pending_.begin()->first < schedule_->order.rank(stage)) {
    const StageId reached = pending_.extract(pending_.begin()).value().second;
    const bool is_outside = beyond_.contains(reached) || !members_.contains(reached);
    for (const Use& use : schedule_->nest->stages[reached].uses) {
      pending_.emplace(schedule_->order.rank(use.reader), use.reader);
      if (is_outside) beyond_.insert(use.reader);
    }
    for (const StageId reader : resumed_after(*schedule_, reached)) {
      pending_.emplace(schedule_->order.rank(reader), reader);
      beyond_.insert(reader);
    }
  }
  return beyond_.contains(stage);
}

bool Downstream::returns() {
  return std::ranges::any_of(members_, [&](StageId member) { return is_beyond(member); });
}

}  // namespace fusescope::autoschedule
