#include "schedule/dead_terms.h"

#include <algorithm>
#include <cmath>

#include "schedule/index_maps.h"
#include "schedule/running_state.h"
#include "schedule/sharing.h"
#include "schedule/symbol_ids.h"

namespace fusescope {
namespace {

constexpr double endless = std::numeric_limits<double>::infinity();

class MaskWalk {
 public:
  MaskWalk(const Schedule& schedule, Lengths& lengths) : schedule_(schedule), lengths_(lengths) {}

  /// Where the operand is `value`, which is 0 or infinite.
  Expr operand_is(const Cell& cell, size_t k, double value) {
    const Op& op = only_part(schedule_, cell.tensor)->op;
    if (const auto* number = std::get_if<Number>(&op.in[k])) return as_double(*number) == value;
    const std::optional<Cell> source = operand_cell(schedule_, cell, k);
    return source ? cell_is(*source, value) : 0;
  }

 private:
  static constexpr int most_visits = 512;

  Expr cell_is(const Cell& cell, double value) {
    const Part* part = only_part(schedule_, cell.tensor);
    const DType type = schedule_.tensors[cell.tensor].dtype;
    if (part == nullptr || ++visits_ > most_visits || is_complex(type)) return 0;
    if (value != 0 && (!is_float(type) || size_of(type) == 1)) return 0;
    if (const auto whole =
            value_by_position(schedule_, cell, nullptr, type == DType::Bool ? &lengths_ : nullptr))
      return type == DType::Bool && !whole->is_constant() ? negate(*whole) : equal(*whole, 0);
    const Op& op = part->op;
    const auto operand = [&](size_t k, double wanted) { return operand_is(cell, k, wanted); };
    if (is_view(op.kind)) return operand(0, value);
    switch (op.kind) {
      case OpKind::Full: return as_double(*op.attributes.value) == value;
      case OpKind::Cast: return operand(0, value);
      case OpKind::Neg: return operand(0, -value);
      case OpKind::Where: return choice_is(cell, operand(1, value), operand(2, value));
      case OpKind::Triu:
      case OpKind::Tril: return triangle_is(cell, value);
      case OpKind::Exp:
      case OpKind::Exp2:
      case OpKind::Sigmoid: return value == 0 ? operand(0, -endless) : 0;
      case OpKind::Relu: return value == 0 ? either(operand(0, 0), operand(0, -endless)) : 0;
      case OpKind::Add:
      case OpKind::Sub: {
        const Expr second = operand(1, op.kind == OpKind::Add ? value : -value);
        return value == 0 ? both(operand(0, 0), second) : either(operand(0, value), second);
      }
      case OpKind::Mul:
      case OpKind::Div: {
        if (value == 0) return either(operand(0, 0), op.kind == OpKind::Mul ? operand(1, 0) : 0);
        const size_t scaled = op.kind == OpKind::Mul && std::holds_alternative<Number>(op.in[0]) ? 1 : 0;
        const auto* scale = std::get_if<Number>(&op.in[1 - scaled]);
        return scale != nullptr && std::isnormal(static_cast<float>(as_double(*scale)))
                   ? operand(scaled, as_double(*scale) > 0 ? value : -value)
                   : 0;
      }
      default: return 0;
    }
  }

  Expr choice_is(const Cell& cell, const Expr& then, const Expr& otherwise) {
    const std::optional<Expr> condition = operand_cell(schedule_, cell, 0).and_then([&](const Cell& mask) {
      return schedule_.tensors[mask.tensor].dtype == DType::Bool
                 ? value_by_position(schedule_, mask, nullptr, &lengths_)
                 : std::nullopt;
    });
    if (!condition) return both(then, otherwise);
    if (then.is(1)) return either(*condition, otherwise);
    if (otherwise.is(1)) return either(negate(*condition), then);
    return either(both(*condition, then), both(negate(*condition), otherwise));
  }

  Expr triangle_is(const Cell& cell, double value) {
    const Stage& stage = schedule_.stages[schedule_.tensors[cell.tensor].stage];
    const Part& part = stage.parts.front();
    const Expr kept = substitute(operand_map(schedule_, stage, part, 0).guard, SymbolUse::Root, cell.index);
    const Expr inside = cell_is({std::get<TensorId>(part.op.in[0]), cell.index}, value);
    return value == 0 ? either(negate(kept), inside) : both(kept, inside);
  }

  const Schedule& schedule_;
  Lengths& lengths_;
  int visits_ = 0;
};

Expr where_dead(const Schedule& schedule, StageId reduction, Lengths& lengths) {
  const Stage& stage = schedule.stages[reduction];
  const Part& part = stage.parts.front();
  if (stage.parts.size() > 1 || !part.partials.empty() || part.per_result) return 0;
  const Running kind = running_state(part).kind;
  const Cell term{stage.tensor(), root_symbols(stage.domain)};
  MaskWalk walk(schedule, lengths);
  if (kind == Running::Max || kind == Running::OnlineSum) return walk.operand_is(term, 0, -endless);
  if (kind == Running::Min) return walk.operand_is(term, 0, endless);
  if (kind != Running::Sum) return 0;
  return either(walk.operand_is(term, 0, 0), is_matmul(part.op.kind) ? walk.operand_is(term, 1, 0) : 0);
}

}  // namespace

DeadTerms dead_terms(const Schedule& schedule, StageId reduction) {
  const Domain& domain = schedule.stages[reduction].domain;
  const std::vector<Expr> roots = root_symbols(domain);
  DeadTerms dead;
  for (size_t k = 0; k < roots.size(); ++k) {
    if (domain.axes[domain.roots[k]].is_reduction() && !roots[k].is_constant())
      dead.lengths.apart_from.push_back(roots[k]);
  }
  dead.where = where_dead(schedule, reduction, dead.lengths);
  return dead;
}

std::vector<std::pair<int, int>> skipped_depths(const Schedule& schedule, StageId stage) {
  const Domain& domain = schedule.stages[stage].domain;
  std::vector<std::pair<int, int>> depths;
  for (const AxisId axis : domain.axes.ids()) {
    if (domain.axes[axis].skip_step < 0 || !schedule.nest->stages[stage].runs) continue;
    AxisId loop = axis;
    while (const Transform* use = domain.use_of(loop)) loop = use->is_split() ? use->outer : use->whole;
    if (const int depth = depth_of(*schedule.nest, stage, loop); depth >= 0)
      depths.emplace_back(depth, domain.axes[axis].skip_step);
  }
  return depths;
}

std::vector<StageId> stages_that_skip(const Schedule& schedule, StageId stage) {
  const Nest& nest = *schedule.nest;
  std::vector<StageId> found;
  for (const auto& [depth, step] : skipped_depths(schedule, stage)) {
    if (!nest.stages[stage].domain.loop(depth).is_reduction()) continue;
    std::ranges::copy_if(nest.loop(nest.stages[stage].path[depth]).stages, std::back_inserter(found),
                         [&](StageId other) { return nest.stages[other].domain.loop(depth).is_reduction(); });
  }
  return found;
}

}  // namespace fusescope
