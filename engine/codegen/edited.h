// Generated CUDA that a user has changed by hand.
#pragma once
#include "codegen/compile.h"
#include "codegen/print.h"

namespace fusescope {

/// Compiles `edited`, and fails with an Error unless it can be launched as `generated`, the source of
/// `program`, would be.
Result<std::shared_ptr<const Compiled>> compile_edited(const std::string& edited, const ir::Program& program,
                                                       const CudaSource& generated, const Target& target,
                                                       CompileCache& cache, const std::stop_token& stop = {});

/// The simulator and the analyses read the kernel IR, which an edit does not have.
Diagnostic edit_needs_gpu();

}  // namespace fusescope
