#include "lower/plan/loaded_lengths.h"

#include <algorithm>

#include "lower/plan/storage_layout.h"

namespace fusescope::lowering {
namespace {

Cell refined(const Plan& plan, const Cell& cell, std::span<const Expr> roots) {
  return {cell.tensor, plan.refine(cell.index, roots)};
}

bool is_in_memory_before(const Plan& plan, TensorId tensor, int kernel) {
  const StageId stage = plan.schedule.tensors[tensor].stage;
  return !stage || (!plan.schedule.stages[stage].placement.folded && plan.stages[stage].kernel != kernel &&
                    plan.schedule.stages[stage].storage.layout.empty());
}

ir::Value stored_length(const Plan& plan, const Code& code, const Cell& cell) {
  const ScheduledTensor& tensor = plan.schedule.tensors[cell.tensor];
  const TensorBuffers& buffers = plan.buffers[cell.tensor];
  if (!buffers.global) return ir::scalar_value(cell.tensor, tensor.dtype);
  // A block past the end of a split takes the nearest.
  std::vector<Expr> index = cell.index;
  for (size_t axis = 0; axis < index.size(); ++axis)
    index[axis] = max(0, min(index[axis], plan.refine(tensor.shape[axis]) - 1));
  return code.load(strided_element(buffers, index));
}

}  // namespace

void add_lengths(Plan& plan, StageId stage, const Lengths& lengths, const SymbolFilter& changes,
                 std::vector<LoadedLength>& loaded) {
  const StageRun& run = plan.stages[stage];
  for (const Cell& own : lengths.cells) {
    const Cell cell = refined(plan, own, run.roots);
    const ScheduledTensor& tensor = plan.schedule.tensors[cell.tensor];
    const Expr has_elements = less(0, product(plan.refine(tensor.shape)));
    if (std::ranges::contains(loaded, cell, &LoadedLength::cell) || plan.value_of(has_elements) == 0 ||
        !is_in_memory_before(plan, cell.tensor, run.kernel) ||
        std::ranges::any_of(cell.index, [&](const Expr& index) { return mentions(index, changes); }))
      continue;
    plan.require(has_elements, "a mask has lengths");
    loaded.push_back({cell, length_symbol(new_symbol_id(plan.program), tensor)});
  }
}

Expr with_lengths(const Plan& plan, const Expr& expr, const Lengths& lengths, std::span<const Expr> roots,
                  std::span<const LoadedLength> loaded) {
  return substitute(plan.refine(expr, roots), [&](const Symbol& symbol) -> std::optional<Expr> {
    const std::optional<size_t> number = symbol_number(symbol, SymbolUse::Length);
    if (!number) return std::nullopt;
    const auto found =
        std::ranges::find(loaded, refined(plan, lengths.cells[*number], roots), &LoadedLength::cell);
    return found != loaded.end() ? std::optional(found->symbol) : std::nullopt;
  });
}

Expr are_exact(std::span<const LoadedLength> loaded) {
  Expr exact = 1;
  for (const LoadedLength& length : loaded)
    exact = both(exact, both(less(-Lengths::limit, length.symbol), less(length.symbol, Lengths::limit)));
  return exact;
}

void load_lengths(const Plan& plan, Code& code, std::span<const LoadedLength> loaded) {
  using enum ir::Primitive;
  for (const LoadedLength& length : loaded) {
    const ir::Value value = ir::cast(stored_length(plan, code, length.cell), DType::I64);
    code.add(ir::Let{length.symbol,
                     ir::compute(Min, {ir::compute(Max, {value, ir::constant(-Lengths::limit, DType::I64)}),
                                       ir::constant(Lengths::limit, DType::I64)})});
  }
}

}  // namespace fusescope::lowering
