// A `main` for exported CUDA, which makes the file a program that checks and times itself.
#pragma once
#include <stop_token>
#include <string>

#include "fusion/fusion.h"
#include "kernel/program.h"

namespace fusescope {

/// The text to put after that of `export_cuda`. It holds a recipe for inputs at the fusion's present sizes,
/// and the reference's bounds for a sample of each output. Fails as `generate_inputs` does.
Result<std::string> cuda_main(const Fusion& fusion, const ir::Program& best, const ir::Program& general,
                              const std::stop_token& stop = {});

}  // namespace fusescope
