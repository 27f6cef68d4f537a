#include "tensor/indexed_extents.h"

#include <algorithm>

namespace fusescope {

bool passes_values_on(OpKind kind, size_t operand) {
  if (kind == OpKind::Where) return operand > 0;
  return kind == OpKind::Set || kind == OpKind::Cast || has_trait(kind, OpTrait::Movement) ||
         (is_update(kind) && kind != OpKind::ScatterAdd);
}

bool follows_one_element(OpKind kind) {
  using enum OpKind;
  return is_elementwise(kind) ||
         std::ranges::contains(std::array{Broadcast, Squeeze, Reshape, Flatten, Permute, Expand, Slice, Flip},
                               kind);
}

Table<TensorId, int64_t> indexed_extents(const Fusion& fusion) {
  const SizeValues sizes = fusion.size_values();
  Table<TensorId, int64_t> extents(fusion.tensors.size(), Range::highest);
  for (auto op = fusion.ops.rbegin(); op != fusion.ops.rend(); ++op) {
    const bool is_indexed = is_lookup(op->kind) || is_scatter(op->kind);
    for (size_t i = 0; i < op->in.size(); ++i) {
      const TensorId* operand = std::get_if<TensorId>(&op->in[i]);
      if (operand == nullptr) continue;
      int64_t extent = passes_values_on(op->kind, i) ? extents[op->out.front()] : Range::highest;
      if (i == 1 && is_indexed) {
        const std::vector<Expr>& shape = fusion.tensors[std::get<TensorId>(op->in[0])].shape;
        extent = evaluate(shape[op->attributes.axis], sizes);
        for (const int axis : op->attributes.inner) extent *= evaluate(shape[axis], sizes);
      }
      extents[*operand] = std::min(extents[*operand], extent);
    }
  }
  return extents;
}

}  // namespace fusescope
