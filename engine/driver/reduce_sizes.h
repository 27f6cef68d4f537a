// Choosing sizes at which the simulator is quick, and the kernels still do all that they do at the real ones.
#pragma once
#include <optional>
#include <stop_token>
#include <string>

#include "kernel/program.h"
#include "schedule/schedule.h"
#include "target/target.h"

namespace fusescope {

struct ReducedSizes {
  Fusion fusion;
  std::optional<ir::Program> program;  ///< Only if the schedule had to be lowered anew for these sizes.
  /// Why a run at these sizes can find a fault, but cannot show that the real kernels are right.
  std::optional<std::string> gap;
};

struct Reduction {
  double seconds = 0;                  ///< A simulation that takes no longer keeps its sizes.
  double patience_seconds = 0;         ///< The most that is spent to leave no gap.
  const Schedule* schedule = nullptr;  ///< The program's, if other kernels may be made from it.
  const Target* target = nullptr;
  std::stop_token stop;
};

/// None if the real sizes are best. docs/simulator.md gives the rules.
Result<std::optional<ReducedSizes>> reduce_sizes(const Fusion& fusion, const ir::Program& program,
                                                 const Reduction& how);

}  // namespace fusescope
