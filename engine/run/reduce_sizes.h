// Choosing sizes at which the simulator is quick, and the kernels still do all that they can do.
#pragma once
#include <optional>
#include <stop_token>
#include <vector>

#include "kernel/program.h"
#include "schedule/schedule.h"
#include "target/target.h"

namespace fusescope {

struct ReducedSizes {
  Fusion fusion;
  std::optional<ir::Program> program;  ///< Only if the schedule had to be lowered anew for these sizes.
  std::vector<Diagnostic> notes;       ///< `reduced-sizes`, and `weak-check` if they test too little.
};

/// None if `program`, which is `schedule` lowered, takes at most `seconds` to simulate or cannot be made
/// quicker. docs/simulator.md gives the rules.
Result<std::optional<ReducedSizes>> reduce_sizes(const Schedule& schedule, const ir::Program& program,
                                                 const Target& target, double seconds,
                                                 const std::stop_token& stop = {});

}  // namespace fusescope
