// What the steps that change numerics may do to a result. Private to the reference.
#pragma once
#include <span>

#include "fusion/fusion.h"
#include "reference/bounds.h"

namespace fusescope::reference {

/// Bounds on an f32 op that is `approximate`, or a `tanh_by_exp`.
Bounds approximately(OpKind kind, bool by_exp, std::span<const Bounds> operands);

/// Bounds on a sum of `count` products on tensor cores, from those on the plain one. `magnitude` is the sum
/// of the terms' magnitudes. Operands of f32 go in as tf32.
Bounds summed_on_tensor_cores(Bounds total, double magnitude, int64_t count, DType operands);

/// Bounds on an online sum, from those on the plain one.
Bounds summed_online(const Bounds& total, DType type);

}  // namespace fusescope::reference
