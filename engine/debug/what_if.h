// Showing the fault that a barrier or predicate prevents.
#pragma once
#include "driver/run.h"

namespace fusescope {

/// Runs a program from `without` in the simulator; a broken program never reaches a GPU.
/// Device::Sim keeps the sizes. With Device::Auto the same kernels run at reduced sizes where the real ones
/// would take long, and then, if nothing goes wrong, at sizes that leave a tail.
RunReport run_what_if(const ir::Program& broken, const Fusion& fusion, const Target& target,
                      const RunOptions& options, RunSession& session);

}  // namespace fusescope
