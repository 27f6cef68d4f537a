#include "debug/numerics/reach.h"

#include <algorithm>
#include <ranges>

#include "debug/numerics/measures.h"

namespace fusescope::numerics {
namespace {

/// The evaluator reads both arms of a `where`, in the order of the operands.
void drop_unchosen_arm(const Numerics& numerics, const Op& op, reference::Evaluator::Reads& reads) {
  const auto is_read = [&](size_t operand) {
    const auto* const tensor = std::get_if<TensorId>(&op.in[operand]);
    return tensor != nullptr && !numerics.fusion.tensors[*tensor].is_scalar();
  };
  if (op.kind != OpKind::Where || reads.empty() || !is_read(0)) return;
  if (value_at(numerics.tensors[reads[0].first].values, reads[0].second) != 0.0) {
    if (is_read(2)) reads.pop_back();
  } else if (is_read(1)) {
    reads.erase(reads.begin() + 1);
  }
}

}  // namespace

Table<TensorId, std::vector<Reach>> reaches_of(const Numerics& numerics, reference::Evaluator& evaluator) {
  const Fusion& fusion = numerics.fusion;
  Table<TensorId, std::vector<Reach>> reaches(fusion.tensors.size());
  for (const TensorId id : numerics.order) reaches[id].resize(numerics.tensors[id].values.element_count());
  const auto use = [&](TensorId tensor, int64_t index, Reach of_user) {
    Reach& reach = reaches[tensor][index];
    if (reach >= of_user) return;
    reach = is_finite(value_at(numerics.tensors[tensor].values, index)) ? Reach::Absorbed : of_user;
  };
  reference::Evaluator::Reads reads;
  for (const TensorId id : std::views::reverse(numerics.order)) {
    const bool is_output = fusion.output_of(id) != nullptr;
    const OpId producer = fusion.tensors[id].producer;
    for (int64_t index = 0; index < std::ssize(reaches[id]); ++index) {
      if (is_output) use(id, index, Reach::Output);
      if (!producer || reaches[id][index] == Reach::Nowhere) continue;
      reads.clear();
      evaluator.apply_op(id, index, &reads);
      drop_unchosen_arm(numerics, fusion.ops[producer], reads);
      for (const Operand& operand : fusion.ops[producer].in) {
        const auto* const tensor = std::get_if<TensorId>(&operand);
        if (tensor != nullptr && fusion.tensors[*tensor].is_scalar()) reads.emplace_back(*tensor, 0);
      }
      for (const auto& [tensor, at] : reads) use(tensor, at, reaches[id][index]);
    }
  }
  return reaches;
}

}  // namespace fusescope::numerics
