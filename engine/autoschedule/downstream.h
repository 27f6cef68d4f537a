// A kernel cannot hold two stages with another kernel between them.
#pragma once
#include <set>

#include "schedule/nest.h"

namespace fusescope::autoschedule {

/// Finds the stages that need a member's result by way of a boundary, or of a stage that is no member. It
/// sweeps downstream, no further than it is asked.
class Downstream {
 public:
  Downstream(const Schedule& schedule, std::span<const StageId> members);

  bool is_beyond(StageId stage);
  /// Whether a member is.
  bool returns();

 private:
  const Schedule* schedule_;
  std::set<StageId> members_;
  std::set<std::pair<int64_t, StageId>> pending_;
  std::set<StageId> beyond_;
};

}  // namespace fusescope::autoschedule
