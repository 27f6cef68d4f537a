// Kernels as one Python file that needs only PyTorch.
#pragma once
#include <string>

#include "fusion/fusion.h"
#include "kernel/program.h"
#include "target/target.h"

namespace fusescope {

/// The module's `run` launches `best` where its assumptions hold, else `general`. Both compute `fusion`.
std::string export_torch(const Fusion& fusion, const ir::Program& best, const ir::Program& general,
                         const Target& target);

}  // namespace fusescope
