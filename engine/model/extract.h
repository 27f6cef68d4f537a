// Lifts one kernel out of a fusion.
#pragma once
#include "driver/compilation.h"
#include "formats/fusion_file.h"

namespace fusescope {

/// The ops of that kernel, counted from 0, as a fusion that reads and writes what the kernel does. Kernels
/// that pass each other partial results stay together. It has those of the file's steps that apply to it, if
/// they give the same launches, and otherwise Auto's; its `notes` say so. `compilation` is the file's, and
/// can be launched.
Result<FusionFile> extract_kernel(const FusionFile& file, const Compilation& compilation, size_t kernel);

}  // namespace fusescope
