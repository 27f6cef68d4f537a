// Kernels that are far slower than they need be.
#pragma once
#include "analysis/cost/estimate.h"
#include "base/diagnostic.h"

namespace fusescope {

/// A Note for each of the slowest few, with its cause. `measured_us` has a time for each kernel, or is empty.
std::vector<Diagnostic> find_cliffs(const TimeEstimate& estimate, std::span<const double> measured_us = {});

}  // namespace fusescope
