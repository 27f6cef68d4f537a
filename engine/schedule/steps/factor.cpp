// factor: a sum of u * f becomes f times the sum of u.
#include <algorithm>

#include <ranges>
#include "base/text.h"
#include "schedule/index_maps.h"
#include "schedule/scaling.h"
#include "schedule/step_kinds.h"
#include "schedule/steps/new_stages.h"

namespace fusescope::steps {
namespace {

/// Where a product or a quotient takes the factor.
struct FactorUse {
  size_t operand = 0;
  std::vector<Expr> index;
};

std::optional<FactorUse> factor_use(const Schedule& schedule, const Cell& cell, TensorId factor) {
  const Op& op = only_part(schedule, cell.tensor)->op;
  if (op.kind != OpKind::Mul && op.kind != OpKind::Div) return std::nullopt;
  for (size_t k = op.kind == OpKind::Div ? 1 : 0; k < 2; ++k) {
    std::optional<Cell> source = operand_cell(schedule, cell, k);
    while (source && source->tensor != factor) source = copied_cell(schedule, *source);
    if (source && holds_all_of(op.promoted, schedule.tensors[factor].dtype))
      return FactorUse{k, source->index};
  }
  return std::nullopt;
}

/// The shape in which the factor broadcasts to the sum's result, if a reshape gives it one.
std::optional<std::vector<Expr>> aligned_shape(const Schedule& schedule, StageId sum, const Cell& factor) {
  const Expr flat = flat_index(schedule.tensors[factor.tensor].shape, factor.index);
  std::vector<Expr> index = result_index(schedule.stages[sum].domain);
  std::vector<Expr> shape = schedule.tensors[schedule.stages[sum].tensor()].shape;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (index[axis].is_constant() || !mentions(flat, index[axis]))
      std::tie(index[axis], shape[axis]) = std::pair(0, 1);
  }
  return flat_index(shape, index) == flat && product(shape) == product(schedule.tensors[factor.tensor].shape)
             ? std::optional(shape)
             : std::nullopt;
}

/// Whether the terms fit the narrow types on their way without the factor, whatever the data.
bool stay_in_range(const Schedule& schedule, const Scaling& scaling, const FactorUse& use) {
  const auto type_of = [&](StageId stage) { return schedule.tensors[schedule.stages[stage].tensor()].dtype; };
  const auto has_little_range = [&](StageId stage) {
    return is_narrow_float(type_of(stage)) && type_of(stage) != DType::BF16;
  };
  const auto narrow = std::ranges::find_if(scaling.stages, has_little_range);
  if (narrow == scaling.stages.end()) return true;
  const auto only_copies = [&](StageId stage) {
    const OpKind kind = schedule.stages[stage].kind();
    return (is_view(kind) || kind == OpKind::Cast) && size_of(type_of(stage)) > 1;
  };
  const std::optional<Cell> term =
      origin_of(schedule, operand_cell(schedule, scaling.ends.front(), 1 - use.operand));
  if (!term || size_of(type_of(*narrow)) == 1 ||
      !std::all_of(scaling.stages.begin() + 1, scaling.stages.end(), only_copies))
    return false;
  // An exponential of a difference from a maximum is at most 1.
  std::optional<Cell> inner = term;
  for (const auto& [kind, operand] : {std::pair(OpKind::Exp, 0), {OpKind::Sub, 1}}) {
    const Part* part = inner ? only_part(schedule, inner->tensor) : nullptr;
    inner = part != nullptr && part->op.kind == kind
                ? origin_of(schedule, operand_cell(schedule, *inner, operand))
                : std::nullopt;
  }
  const Part* peak = inner ? only_part(schedule, inner->tensor) : nullptr;
  return (peak != nullptr && peak->op.kind == OpKind::Max) ||
         schedule.tensors[term->tensor].dtype == type_of(*narrow);
}

/// Copies the stages on the way, without the factor. Returns what the sum then reads.
TensorId add_unscaled_terms(StepCall& call, const Scaling& scaling, const FactorUse& use) {
  const Schedule& schedule = call.schedule;
  const TensorId scaled = scaling.ends.front().tensor;
  const Operand term = only_part(schedule, scaled)->op.in[1 - use.operand];
  const auto* tensor = std::get_if<TensorId>(&term);
  std::map<TensorId, TensorId> renamed;
  if (tensor != nullptr && schedule.tensors[*tensor].shape == schedule.tensors[scaled].shape &&
      schedule.tensors[*tensor].dtype == schedule.tensors[scaled].dtype) {
    renamed[scaled] = *tensor;
  } else {
    Part& part =
        call.schedule.stages[add_variant(call, scaling.stages.front(), "_unscaled", renamed)].parts.front();
    part.op.kind = OpKind::Mul;
    part.op.in = {term, Number(int64_t{1})};
    part.form = OpForm::Plain;
  }
  for (const StageId stage : std::span(scaling.stages).subspan(1))
    add_variant(call, stage, "_unscaled", renamed);
  return renamed.at(schedule.stages[scaling.stages.back()].tensor());
}

/// The factor, or a folded view of it, in this shape.
TensorId in_shape(StepCall& call, TensorId factor, const std::vector<Expr>& shape) {
  const ScheduledTensor source = call.schedule.tensors[factor];
  const auto [own, wanted] =
      std::ranges::mismatch(std::views::reverse(source.shape), std::views::reverse(shape));
  if (own == source.shape.rend()) return factor;
  const TensorId view =
      call.schedule.add_tensor({.name = unused_name(call.schedule, source.name + "_aligned"),
                                .dtype = source.dtype,
                                .shape = shape,
                                .margins = std::vector<Margin>(shape.size())});
  const Part part{{.kind = OpKind::Reshape,
                   .in = {factor},
                   .out = {view},
                   .attributes = {.shape = shape},
                   .promoted = source.dtype}};
  add_stage(call,
            {.parts = {part},
             .domain = domain_of(call.schedule, part),
             .placement = {.folded = true, .step = call.step}},
            call.stage_id(), true);
  return view;
}

}  // namespace

Result<void> Factor::apply(StepCall& call) const {
  const Schedule& schedule = call.schedule;
  const StageId sum = call.stage_id();
  const TensorId source = schedule.find(factor);
  const Op op = schedule.stages[sum].parts.front().op;
  if (op.kind == OpKind::Max) return factor_maximum(call, *this);
  if (!is_plain_sum(schedule.stages[sum]))
    return call.refuse("factor-not-sum", cat(call.quoted(),
                                             " is not a whole sum, mean or matmul of floats; `factor` comes "
                                             "before `online`, `rfactor` and `group`"));
  if (op.attributes.init || op.in.size() > 2)
    return call.refuse("factor-with-bias", cat(call.quoted(), " has an `init` or a bias, which `", factor,
                                               "` does not multiply"));
  const std::string start = cat('`', factor, "` cannot be moved out of ", call.quoted(), ": ");
  if (!Dependence(schedule, source).reaches(call.subject) || source == call.subject)
    return call.refuse("factor-not-factor", start + "that is not computed from it");
  const auto scaling = trace_scaling(
      schedule, sum, source, [&](const Cell& cell) { return factor_use(schedule, cell, source).has_value(); },
      false);
  if (!scaling) {
    const Stage& blocker = schedule.stages[scaling.error()];
    auto refusal = call.refuse("factor-not-factor",
                               scaling.error() == sum
                                   ? start + "it is no factor of just one operand"
                                   : cat(start, '`', schedule.name_of(scaling.error()), "`, which is ",
                                         name_of(blocker.kind()), ", is no multiple of it"));
    refusal.error().highlights = {{blocker.tensor()}};
    return refusal;
  }
  const FactorUse use = *factor_use(schedule, scaling->ends.front(), source);
  const std::optional<std::vector<Expr>> shape = aligned_shape(schedule, sum, {source, use.index});
  if (!shape)
    return call.refuse(
        "factor-varies",
        start + "it differs along a reduced axis, or its axes are not those of the result, in their order");
  if (!stay_in_range(schedule, *scaling, use))
    return call.refuse(
        "factor-out-of-range",
        start + "without it the terms might not fit the narrow float that they are rounded to");

  const Part scale = schedule.stages[scaling->stages.front()].parts.front();
  std::vector<InexactOp> loosened = rescaled_ops(schedule, scaling->stages);
  const TensorId terms = add_unscaled_terms(call, *scaling, use);
  if (auto cached = CacheBefore{tensor, name}.apply(call); !cached) return cached;
  const TensorId total = schedule.find(name);
  const DType type = call.schedule.tensors[total].dtype = accumulator_type(op);
  Part& unscaled = call.schedule.stages[sum].parts.front();
  unscaled.op.in[scaling->operand] = terms;
  loosened.push_back({unscaled.source, OpForm::Factored});
  std::ranges::copy(loosened, std::back_inserter(unscaled.loosened));
  const TensorId aligned = in_shape(call, source, *shape);
  call.stage().parts.front() = {
      .op = {.kind = scale.op.kind, .in = {total, aligned}, .out = {call.subject}, .promoted = type},
      .source = scale.source,
      .form = type == DType::F32 ? scale.form : OpForm::Plain};
  return {};
}

}  // namespace fusescope::steps
