// The files of kernels that a user takes away, as the commands, the window and the library all write them.
#pragma once
#include <string>
#include <string_view>

#include "base/progress.h"
#include "driver/compilation.h"

namespace fusescope {

enum class Standalone : uint8_t { Cuda, CudaWithMain, Torch };

/// The kernels, a general variant for other sizes, a launcher, and a checksum of it all. A hand
/// edit is exported as it is, and only as `Cuda`. Fails with the first problem of either variant, or as
/// `cuda_main` does.
Result<std::string> export_standalone(Standalone kind, const Compilation& compilation,
                                      const Progress& progress = {});

/// The Notes on kernels far above their floor, with which an export ends. For one that can be launched.
std::vector<Diagnostic> cliffs_of(const Compilation& compilation);

/// Whether `text` is an export whose checksum still holds.
bool is_unedited_standalone(std::string_view text);

}  // namespace fusescope
