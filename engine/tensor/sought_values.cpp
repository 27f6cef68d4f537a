#include "tensor/sought_values.h"

#include <algorithm>

#include "tensor/indexed_extents.h"

namespace fusescope {

Table<TensorId, std::vector<int64_t>> sought_values(const Fusion& fusion) {
  Table<TensorId, std::vector<int64_t>> sought(fusion.tensors.size());
  for (auto op = fusion.ops.rbegin(); op != fusion.ops.rend(); ++op) {
    for (size_t at = 0; at < op->in.size(); ++at) {
      const TensorId* const operand = std::get_if<TensorId>(&op->in[at]);
      if (operand == nullptr || !is_integer(fusion.tensors[*operand].dtype)) continue;
      const auto add = [&values = sought[*operand]](int64_t value) {
        if (!std::ranges::contains(values, value)) values.push_back(value);
      };
      if (passes_values_on(op->kind, at)) std::ranges::for_each(sought[op->out.front()], add);
      if (op->kind != OpKind::Eq && op->kind != OpKind::Ne) continue;
      if (const Number* const literal = std::get_if<Number>(&op->in[1 - at])) add(as_integer(*literal));
    }
  }
  return sought;
}

}  // namespace fusescope
