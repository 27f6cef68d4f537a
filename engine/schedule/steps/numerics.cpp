// The steps that may do more to a result than reorder its roundings.
#include "schedule/numerics.h"

#include <algorithm>

#include "base/text.h"
#include "fusion/inexact_forms.h"
#include "schedule/cells.h"
#include "schedule/dead_terms.h"
#include "schedule/step_call.h"
#include "schedule/step_kinds.h"

namespace fusescope::steps {
namespace {

const Part& part_making(const Schedule& schedule, TensorId tensor) {
  return *std::ranges::find_if(schedule.stages[schedule.tensors[tensor].stage].parts,
                               [&](const Part& one) { return std::ranges::contains(one.op.out, tensor); });
}

/// Also in the other stages that compute a part of the op.
void mark_approximate(Schedule& schedule, TensorId tensor, OpForm form) {
  const Part& named = part_making(schedule, tensor);
  const OpId source = named.source;
  std::vector<StageId> stages{std::as_const(schedule).tensors[tensor].stage};
  if (named.phase != Part::Phase::Whole) stages.assign(schedule.order.begin(), schedule.order.end());
  for (const StageId id : stages) {
    if (!std::ranges::contains(std::as_const(schedule).stages[id].parts, source, &Part::source)) continue;
    Stage& stage = schedule.stages[id];
    for (Part& part : stage.parts) {
      if (part.source == source) part.form = form;
    }
  }
}

}  // namespace

Result<void> Skip::apply(StepCall& call) const {
  const AxisId loop = call.axis(axis);
  const bool is_reduced = call.domain().axes[loop].is_reduction();
  const Transform* made = call.domain().definition_of(loop);
  if (!off && !is_reduced && (made == nullptr || !made->is_split() || made->outer != loop)) {
    return call.refuse(
        "skip-not-reduced",
        cat(call.axis_text(loop),
            " is neither reduced nor the outer half of a split, so each iteration has results"),
        {}, {loop});
  }
  if (!off && is_reduced && dead_terms(call.schedule, call.stage_id()).where.is(0)) {
    auto refusal = call.refuse("skip-no-mask", cat("no mask is known to leave out terms of ", call.quoted()));
    refusal.error().notes = {
        "a mask is a condition on `iota`s and lengths, or a triangle, that makes a term 0 in a sum and -inf "
        "in a "
        "maximum; a finite number such as -1e9 leaves out nothing"};
    return refusal;
  }
  Domain& domain = call.stage().domain;
  const Table<AxisId, bool> behind = domain.ancestry({&loop, 1});
  for (const AxisId one : domain.axes.ids()) {
    if (off && behind[one]) domain.axes[one].skip_step = -1;
  }
  if (!off) domain.axes[loop].skip_step = call.step;
  return {};
}

Result<void> Widen::apply(StepCall& call) const {
  Schedule& schedule = call.schedule;
  for (const std::string& name : tensors) {
    const TensorId id = schedule.find(name);
    const ScheduledTensor tensor = schedule.tensors[id];
    const auto refuse = [&](std::string_view code, const auto&... cause) {
      auto refusal = call.refuse(code, cat('`', name, "` ", cause...));
      refusal.error().highlights = {{id}};
      return refusal;
    };
    const Part& made = part_making(schedule, id);
    if (!is_narrow_float(tensor.dtype))
      return refuse("widen-not-narrow", "is ", name_of(tensor.dtype), ", and no narrow float");
    if (tensor.output) return refuse("widen-output", "is an output, whose type is fixed");
    const OpKind kind = made.op.kind;
    if (!made.source || kind == OpKind::Bitcast || kind == OpKind::Set || kind == OpKind::Where ||
        (!is_matmul(kind) && !is_elementwise(kind)))
      return refuse("widen-not-computed", "is not rounded by a matmul or by elementwise arithmetic");
    for (const StageId reader : std::vector(schedule.nest->readers[id])) {
      for (Part& part : schedule.stages[reader].parts) {
        if (part.op.kind == OpKind::Cast) part.op.promoted = DType::F32;
        if (!holds_all_of(part.op.promoted, DType::F32) || !is_elementwise(part.op.kind))
          return refuse("widen-reader", "is read by `", schedule.name_of(reader),
                        "`, which does not convert it to f32 element by element");
      }
    }
    schedule.tensors[id].dtype = DType::F32;
    const OpId source = made.source;
    schedule.stages[tensor.stage].parts.front().loosened.push_back({source, OpForm::Unrounded});
  }
  return {};
}

Result<void> Atomic::apply(StepCall& call) const {
  Part& part = call.stage().parts.front();
  if (part.op.kind != OpKind::ScatterAdd || part.per_result) {
    return call.refuse("atomic-not-scatter",
                       cat(call.quoted(), " is not a `scatter_add` whose loops run over its source"));
  }
  if (is_whole(part.op.promoted)) {
    call.note("atomic-unused", cat(call.quoted(), " adds integers, which give the same sum in any order"),
              call.subject);
    return {};
  }
  part.form = OpForm::Atomic;
  return {};
}

Result<void> Approximate::apply(StepCall& call) const {
  for (const std::string& name : tensors) {
    const TensorId tensor = call.schedule.find(name);
    const Part& part = part_making(call.schedule, tensor);
    if (part.online_sum ? accumulator_type(part.op) != DType::F32 : !has_approximation(part.op)) {
      auto refusal =
          call.refuse("approximate-no-instruction",
                      cat("there is no approximate instruction for `", name, "`, which is ",
                          name_of(part.op.kind), " in ", name_of(arithmetic_type(part.op.promoted))));
      refusal.error().highlights = {{tensor}};
      refusal.error().notes = {cat("there is for ", ops_with_form(OpForm::Approximate),
                                   " and an online sum, when computed in f32")};
      return refusal;
    }
    mark_approximate(call.schedule, tensor, OpForm::Approximate);
  }
  return {};
}

Result<void> TanhByExp::apply(StepCall& call) const {
  for (const std::string& name : tensors) {
    const TensorId tensor = call.schedule.find(name);
    const Part& part = part_making(call.schedule, tensor);
    if (!has_approximation(part.op, OpForm::TanhByExp)) {
      auto refusal = call.refuse("tanh-by-exp-no-tanh", cat('`', name, "` is ", name_of(part.op.kind), " in ",
                                                            name_of(arithmetic_type(part.op.promoted)),
                                                            ", and the step takes a tanh in f32"));
      refusal.error().highlights = {{tensor}};
      return refusal;
    }
    mark_approximate(call.schedule, tensor, OpForm::TanhByExp);
  }
  return {};
}

}  // namespace fusescope::steps
