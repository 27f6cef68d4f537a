// What planning decides about TMA loads, for the passes that give them their mbarriers and warps.
#pragma once
#include <vector>

#include "kernel/program.h"

namespace fusescope::lowering {

/// Tiles that TMA fills in turn, with two mbarriers for each stage of the pipeline.
struct TmaPipeline {
  int kernel = 0;
  Expr loop;       ///< The index of the loop that fills it; 0 if it is filled once.
  Expr iteration;  ///< How often it has been filled before.
  int depth = 1;
  std::vector<ir::BufferId> tiles;  ///< Each of a constant size, with room for `depth` stages.
  bool multicast = false;
  ir::BufferId full_barriers;
  ir::BufferId empty_barriers;
  Origin origin;
  bool is_lagged = false;  ///< Its tiles are read one iteration late.
};

/// A kernel whose TMA loads get warps of their own.
struct ProducerWarps {
  int kernel = 0;
  Origin origin;
  int resident_blocks = 1;
  int movable_registers = 0;  ///< A multiprocessor's, if its warps can pass registers on; else 0.
  Expr dealt_loop;            ///< The index of the loop whose iterations two warpgroups take in turn; else 0.
  Origin dealt_origin;
};

}  // namespace fusescope::lowering
