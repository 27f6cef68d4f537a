// The kernel IR as CUDA C++.
#pragma once
#include <string>
#include <vector>

#include "kernel/program.h"
#include "kernel/source_map.h"
#include "target/target.h"

namespace fusescope {

/// What a launcher must know of a printed kernel. Its parameters are as `ir::Kernel` lists them,
/// with each scalar in its `cuda::passed_type`.
struct CudaEntry {
  std::string name;     ///< `extern "C"`
  Expr dynamic_shared;  ///< Bytes; 0 when its shared memory is static.
};

struct CudaSource {
  Listing listing;
  std::vector<CudaEntry> entries;  ///< One for each of `Program::kernels`.
};

/// Source that includes no header, and builds under NVRTC and nvcc. The program must be finished.
/// An `exported` one keeps the alternatives that other architectures and older compilers need.
CudaSource print_cuda(const ir::Program& program, const Target& target, bool exported = false);

namespace cuda {

/// The program's functions and kernels alone, without the helpers that they name.
CudaSource print_definitions(const ir::Program& program, bool extern_c, bool for_old_compilers);
/// Whether compilers before CUDA 12.8 know the architecture.
inline bool old_compilers_know(const Target& target) { return target.capability < 100; }

}  // namespace cuda
}  // namespace fusescope
