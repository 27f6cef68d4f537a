#pragma once
#include "sim/machine.h"

namespace fusescope::sim {

/// Compiles a kernel for the machine's sizes and scalars, with its calls inlined. Adds to `machine.sites`.
KernelCode compile_kernel(const ir::Kernel& kernel, Machine& machine);

/// The region of a shared or global buffer that reuses no other.
RegionShape shape_of_region(const ir::Program& program, ir::BufferId owner, const SizeValues& sizes);

}  // namespace fusescope::sim
