// The particular integers that a fusion looks for in its inputs, such as the id of a padding token.
#pragma once
#include <vector>

#include "fusion/fusion.h"

namespace fusescope {

/// For each integer tensor, the literals that `eq` or `ne` compares it with, directly or through copies.
Table<TensorId, std::vector<int64_t>> sought_values(const Fusion& fusion);

}  // namespace fusescope
