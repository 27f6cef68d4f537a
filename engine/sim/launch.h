#pragma once
#include "sim/machine.h"

namespace fusescope::sim {

/// Runs every block of a kernel, on up to `host_threads` where their order cannot matter.
/// Throws Halt at a fault, or once the kernel has ended if it raised a report.
void launch_kernel(const KernelCode& code, Machine& machine, int host_threads);

}  // namespace fusescope::sim
