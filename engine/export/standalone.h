// The files of kernels that a user takes away, as the commands, the window and the library all write them.
#pragma once
#include <string>
#include <string_view>

#include "fusion/fusion.h"
#include "kernel/program.h"
#include "target/target.h"

namespace fusescope {

enum class Standalone : uint8_t { Cuda, CudaWithMain, Torch };

/// It ends with a checksum of the rest. Only `CudaWithMain` can fail, as `cuda_main` does.
Result<std::string> export_standalone(Standalone kind, const Fusion& fusion, const ir::Program& best,
                                      const ir::Program& general, const Target& target);

/// Whether `text` is an export whose checksum still holds.
bool is_unedited_standalone(std::string_view text);

}  // namespace fusescope
