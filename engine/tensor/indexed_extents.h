// Which tensors hold indices, so that their generated data can stay in range.
#pragma once
#include "fusion/fusion.h"

namespace fusescope {

/// Whether elements of that operand appear in the op's result as they are.
bool passes_values_on(OpKind kind, size_t operand);
/// Whether each result reads one element of each operand, whose place is linear in its own coordinates.
bool follows_one_element(OpKind kind);

/// For each tensor, the smallest extent that its values index, directly or through copies and choices.
/// `Range::highest` if they index none.
Table<TensorId, int64_t> indexed_extents(const Fusion& fusion);

}  // namespace fusescope
