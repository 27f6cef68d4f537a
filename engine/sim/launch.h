#pragma once
#include "sim/machine.h"

namespace fusescope::sim {

/// Runs the `sample` of a kernel's blocks, or all if that is empty, on up to `host_threads` where their order
/// cannot matter. Throws Halt at a fault, or once the kernel has ended if it raised a report.
void launch_kernel(const KernelCode& code, const BlockSample& sample, Machine& machine, int host_threads);

}  // namespace fusescope::sim
