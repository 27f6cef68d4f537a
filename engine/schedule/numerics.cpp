#include "schedule/numerics.h"

#include <algorithm>

#include "base/text.h"
#include "schedule/index_maps.h"
#include "schedule/symbol_ids.h"

namespace fusescope {
namespace {

/// The reference evaluator allows just this much.
std::string_view tolerance_of(OpKind kind) {
  switch (kind) {
    case OpKind::Exp: return "within 4 + 2|x| ulp, or 0 below 2^-126";
    case OpKind::Sigmoid: return "within 8 + 2|x| ulp, or 0 below 2^-126";
    case OpKind::Div:
    case OpKind::Reciprocal:
    case OpKind::Sqrt: return "within 4 ulp";
    case OpKind::Log: return "within 4 ulp or 2^-21";
    case OpKind::Tanh: return "within a relative 2^-10";
    default: return {};
  }
}

/// An element of a tensor, by the root symbols of a reduction.
struct Cell {
  TensorId tensor;
  std::vector<Expr> index;

  bool operator==(const Cell&) const = default;
};

const Part* only_part(const Schedule& schedule, TensorId tensor) {
  const StageId stage = schedule.tensors[tensor].stage;
  return stage && schedule.stages[stage].parts.size() == 1 ? schedule.stages[stage].parts.data() : nullptr;
}

bool holds_all_of(DType wide, DType narrow) {
  return wide == narrow ||
         (is_float(narrow) && size_of(narrow) < size_of(wide) && (wide == DType::F32 || wide == DType::F64));
}

bool has_margins(const ScheduledTensor& tensor) {
  return std::ranges::any_of(tensor.margins, [](const Margin& margin) { return margin != Margin(); });
}

std::optional<Cell> operand_place(const Schedule& schedule, const Cell& result, size_t operand) {
  const Stage& stage = schedule.stages[schedule.tensors[result.tensor].stage];
  const auto* tensor = std::get_if<TensorId>(&stage.parts.front().op.in[operand]);
  if (tensor == nullptr || has_margins(schedule.tensors[*tensor])) return std::nullopt;
  OperandMap map = operand_map(schedule, stage, stage.parts.front(), operand);
  if (!map.guard.is(1)) return std::nullopt;
  for (Expr& index : map.index) index = substitute(index, SymbolUse::Root, result.index);
  return Cell{*tensor, std::move(map.index)};
}

/// Follows an element back through the ops that pass it on unchanged.
std::optional<Cell> origin_of(const Schedule& schedule, std::optional<Cell> place) {
  using enum OpKind;
  static constexpr std::array passing = {Set, Cast, Broadcast, Squeeze, Expand, Permute, Reshape, Flatten};
  while (const Part* part = place ? only_part(schedule, place->tensor) : nullptr) {
    if (!std::ranges::contains(passing, part->op.kind)) break;
    std::optional<Cell> before = operand_place(schedule, *place, 0);
    if (!before ||
        !holds_all_of(schedule.tensors[place->tensor].dtype, schedule.tensors[before->tensor].dtype))
      break;
    place = std::move(before);
  }
  return place;
}

/// Where the terms of a whole reduction come from.
std::optional<Cell> terms_of(const Schedule& schedule, StageId id, OpKind kind) {
  const Stage& stage = schedule.stages[id];
  const Part& part = stage.parts.front();
  if (stage.parts.size() > 1 || part.op.kind != kind || part.phase != Part::Phase::Whole || part.online_sum ||
      part.op.attributes.init)
    return std::nullopt;
  const std::optional<Cell> term = operand_place(schedule, {stage.tensor(), root_symbols(stage.domain)}, 0);
  if (!term || !holds_all_of(part.op.promoted, schedule.tensors[term->tensor].dtype)) return std::nullopt;
  return origin_of(schedule, term);
}

}  // namespace

bool has_approximation(const Op& op) {
  return !tolerance_of(op.kind).empty() && arithmetic_type(op.promoted) == DType::F32;
}

std::vector<ChangedOp> changed_ops(const Schedule& schedule) {
  const Fusion& fusion = *schedule.fusion;
  std::vector<ChangedOp> changed;
  const auto add = [&](OpId op, const auto&... how) {
    if (!std::ranges::contains(changed, op, &ChangedOp::op))
      changed.push_back({{op}, cat('`', fusion.tensors[fusion.ops[op].out.front()].name, "` is ", how...)});
  };
  for (const Stage& stage : schedule.stages) {
    for (const Part& part : stage.parts) {
      if (part.online_sum) {
        add(part.online_sum, "summed online: within 64 ulp, beyond the order of the sum");
      } else if (part.by_exp) {
        add(part.source, "made from the approximate exponential: within 4 ulp or 2^-21");
        std::ranges::find(changed, part.source, &ChangedOp::op)->by_exp = true;
      } else if (part.approximate) {
        add(part.source, "approximate: ", tolerance_of(part.op.kind));
      } else if (stage.tensorized && accumulator_type(part.op) == DType::F32) {
        add(part.source,
            part.op.promoted == DType::F32
                ? "multiplied as tf32: each product within a relative 2^-9, and sums round towards 0"
                : "summed on tensor cores, which round towards 0: within 2 ulp of the terms' magnitude for "
                  "each 8 terms");
      }
    }
  }
  std::ranges::sort(changed, {}, &ChangedOp::op);
  return changed;
}

StageId online_peak_of(const Schedule& schedule, StageId sum) {
  const DType type = accumulator_type(schedule.stages[sum].parts.front().op);
  const auto inside = [&](const std::optional<Cell>& place, OpKind kind, size_t operand) {
    const Part* part = place ? only_part(schedule, place->tensor) : nullptr;
    const bool fits =
        part != nullptr && part->op.kind == kind && schedule.tensors[place->tensor].dtype == type;
    return fits ? origin_of(schedule, operand_place(schedule, *place, operand)) : std::nullopt;
  };
  const std::optional<Cell> difference = inside(terms_of(schedule, sum, OpKind::Sum), OpKind::Exp, 0);
  const std::optional<Cell> term = inside(difference, OpKind::Sub, 0);
  const std::optional<Cell> peak = inside(difference, OpKind::Sub, 1);
  if (!term || !peak || !is_float(type) || only_part(schedule, peak->tensor) == nullptr) return {};
  const StageId found = schedule.tensors[peak->tensor].stage;
  const Op& op = schedule.stages[found].parts.front().op;
  if (terms_of(schedule, found, OpKind::Max) != term || accumulator_type(op) != type) return {};

  const Domain& own = schedule.stages[found].domain;
  const Domain& other = schedule.stages[sum].domain;
  const auto same_root = [&](AxisId a, AxisId b) {
    return own.axes[a].extent == other.axes[b].extent && own.axes[a].kind == other.axes[b].kind;
  };
  const std::vector<Expr> at = root_symbols(own);
  std::vector<Expr> row;
  row.reserve(own.logical.size());
  for (const AxisId axis : own.logical)
    row.push_back(axis ? at[std::ranges::find(own.roots, axis) - own.roots.begin()] : 0);
  return std::ranges::equal(own.roots, other.roots, same_root) && peak->index == row ? found : StageId();
}

}  // namespace fusescope
