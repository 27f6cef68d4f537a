#pragma once
#include "driver/compilation.h"
#include "launch/bundle.h"

namespace fusescope {

/// Compiles the kernels. `sizes` is the order in which a call gives them. The fusion must have no run-time
/// scalar. Fails if the kernels cannot be launched.
Result<launch::Bundle> make_bundle(const Compilation& compilation, std::vector<std::string> sizes,
                                   CompileCache& cache, const Progress& progress = {});

}  // namespace fusescope
