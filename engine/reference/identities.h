// Intervals forget that two operands are one value, as they are in `x == max(x)`. An identity names the
// element that a value comes from, and lasts while ops only move or choose it. Private to the reference.
#pragma once
#include <optional>
#include <span>

#include "fusion/fusion.h"
#include "reference/bounds.h"

namespace fusescope::reference {

inline uint64_t identity_of(TensorId tensor, int64_t index) {
  constexpr int index_bits = 48;
  return index >> index_bits == 0 ? ((tensor.index() + 1) << index_bits) + index : 0;
}

/// Whether an element of the op's result may have the identity of an operand's.
bool may_pass_identity(OpKind kind);
/// That of the operand which an elementwise op surely gives as its result, or 0. For all but `cast`.
uint64_t passed_identity(OpKind kind, std::span<const Bounds> operands, DType type);
/// The op's bounds with `x` for both operands, if these depend only on the sign of `x` and on whether it is
/// finite.
std::optional<Bounds> of_equal_operands(OpKind kind, const Bounds& x, DType type);

}  // namespace fusescope::reference
