// A running maximum, and the sums that follow it: see schedule/running_max.h.
//
// The base moves only once the maximum has passed it by 1. Each rescaling then shrinks a sum by e or more, so
// the errors of earlier ones fade. A term that stands out still becomes the base itself, and its weight is 1.
#include "base/text.h"
#include "lower/emit/reduction_nest.h"
#include "lower/emit/stage_values.h"
#include "lower/plan/stage_predicates.h"
#include "lower/rewriting.h"
#include "schedule/running_max.h"

namespace fusescope::lowering {
namespace {

ir::Value exp_of_difference(const ir::Value& from, const ir::Value& to, double rate) {
  const ir::Value gap = ir::compute(ir::Primitive::Sub, {from, to});
  return ir::compute(
      from->type == DType::F32 ? ir::Primitive::FastExp : ir::Primitive::Exp,
      {rate == 1 ? gap : ir::compute(ir::Primitive::Mul, {gap, ir::constant(rate, gap->type)})});
}

/// Not -inf, so that a masked term gives 0 and not NaN.
ir::Value lowest_base(DType type) {
  return ir::constant(
      type == DType::F32 ? std::numeric_limits<float>::lowest() : std::numeric_limits<double>::lowest(),
      type);
}

/// Leaves one iteration of each loop whose iterations are all alike.
ir::Block without_repeats(ir::Block block) {
  replace_statements(block, [](ir::Statement& statement, ir::Block& out) {
    auto* loop = statement.as<ir::For>();
    if (loop == nullptr || is_launched(loop->type)) return false;
    bool differs = false;
    ir::for_each_statement(loop->body, [&](const ir::Statement& inner) {
      ir::for_each_expr(inner, [&](const Expr& expr) { differs |= mentions(expr, loop->index); });
    });
    if (!differs) std::ranges::move(loop->body, std::back_inserter(out));
    return !differs;
  });
  return block;
}

}  // namespace

void ReductionNest::start_base(Code& code) {
  const DType type = reducers_.front().slots.front().type;
  const Expr count = accumulator_count(depth_);
  base_ = code.allocate(cat(plan_.schedule.name_of(id_), "_kept_base"), type, Memory::Local, count);
  code.repeat("row", count, Parallel::Serial,
              [&](Code& inside, const Expr& row) { inside.store({base_, row}, lowest_base(type)); });
}

/// Runs `body` for each result, to store its base or rescale anew.
void ReductionNest::publish(Code& code, int depth, const Code::Body& body) const {
  const bool is_private = run_.memory == Memory::Local;
  if (!is_private) {
    const TensorBuffers& rescale = plan_.buffers[stage_.parts.front().op.out[rescale_result]];
    code.add(ir::Barrier{.orders = {rescale.on_chip ? rescale.on_chip : rescale.global}});
  }
  for_each_result(code, depth, [&](Code& inside) {
    inside.when(is_private ? ir::Predicate() : stage_predicate(plan_, id_, false), body);
  });
}

void ReductionNest::move_base(Code& code) const {
  using enum ir::Primitive;
  const int depth = run_.running_depth;
  const double rate = stage_.parts.front().rate;
  join_threads(code, state_at(state_, serial_position(depth_, depth).index * accumulator_count(depth)),
               accumulator_count(depth));
  const Expr slot = serial_position(depth_, plan_.loop_count(id_)).index;
  const std::vector<TensorId>& results = stage_.parts.front().op.out;
  publish(code, depth, [&](Code& inside) {
    const ir::Value peak = inside.load(state_at(state_, slot).front());
    const ir::Value before = inside.load(inside.variable("old_base", inside.load({base_, slot})));
    const ir::Value has_passed =
        ir::compute(Gt, {ir::compute(Sub, {peak, before}), ir::constant(1 / rate, peak->type)});
    inside.store({base_, slot}, ir::compute(Select, {has_passed, peak, before}));
    const ir::Value base = inside.load({base_, slot});
    store_result(plan_, inside, id_, results[base_result], base);
    store_result(plan_, inside, id_, results[rescale_result], exp_of_difference(before, base, rate));
  });
}

/// As in two passes, a sum is NaN if its maximum is infinite. A part of a row may be masked, and then adds 0.
ir::Value ReductionNest::last_base(const ir::Value& peak) const {
  return stage_.parts.front().phase == Part::Phase::Partial
             ? ir::compute(ir::Primitive::Max, {peak, lowest_base(peak->type)})
             : peak;
}

void ReductionNest::finish_base(Code& code) const {
  const Expr slot = serial_position(depth_, plan_.loop_count(id_)).index;
  const Op& op = stage_.parts.front().op;
  publish(code, depth_, [&](Code& inside) {
    ir::Value last =
        exp_of_difference(inside.load({base_, slot}), last_base(inside.load(state_at(state_, slot).front())),
                          stage_.parts.front().rate);
    if (const Expr has_terms = less(0, term_count(op)); !has_terms.is(1))
      last = ir::compute(ir::Primitive::Select, {ir::index_value(has_terms, DType::Bool), last,
                                                 ir::constant(int64_t{1}, last->type)});
    store_result(plan_, inside, id_, op.out[rescale_result], last);
  });
}

void ReductionNest::rescale(Code& code, int depth) const {
  using enum ir::Primitive;
  const StageId maximum = plan_.schedule.tensors[stage_.parts.front().rescale->by].stage;
  const ir::Predicate test = plan_.stages[maximum].memory == Memory::Local
                                 ? register_predicate(plan_, id_)
                                 : stage_predicate(plan_, id_, false);
  const ir::Element sum = state_at(state_, serial_position(depth_, plan_.loop_count(id_)).index).front();
  const size_t operand = plan_.nest.stages[id_].reads.parts.front().size() - 1;
  ir::Block block;
  Code scaling(code.program(), block, code.origin());
  const auto for_each_factor = [&](Code& outside, const std::function<void(Code&, const ir::Value&)>& use) {
    for_each_result(outside, depth, [&](Code& inside) {
      inside.when(test, [&](Code& one) {
        use(one, StageValues(plan_, one, id_, run_, operand).operand(0, operand, one.load(sum)->type));
      });
    });
  };
  // A matmul has many sums in each row, and whole warps. Its last rescaling is hardly ever by 1.
  ir::Predicate is_needed;
  if (run_.matmul && depth == run_.rescale_depth) {
    const ir::Element moved = scaling.variable("has_moved", ir::constant(false, DType::Bool));
    ir::Block tests;
    Code testing(code.program(), tests, code.origin());
    for_each_factor(testing, [&](Code& one, const ir::Value& factor) {
      one.store(moved, ir::compute(Or, {one.load(moved),
                                        ir::compute(Ne, {factor, ir::constant(1.0, factor->type)})}));
    });
    scaling.append(without_repeats(std::move(tests)));
    const Expr any = new_index(code.program(), "any_moved", 2);
    scaling.add(ir::Let{any, ir::cast(ir::compute(AnyLane, {scaling.load(moved)}), DType::I32)});
    is_needed = {negate(equal(any, 0)), {Why::BaseMoved, code.origin()}};
  }
  scaling.when(is_needed, [&](Code& inside) {
    for_each_factor(inside, [&](Code& one, const ir::Value& factor) {
      one.store(sum, ir::compute(Mul, {one.load(sum), factor}));
    });
  });
  // After an rfactor, the part of a row is worked out from a term's place, for which the first term's will
  // do.
  for (int inner = depth; inner < plan_.loop_count(id_); ++inner) {
    if (run_.domain.loop(inner).is_reduction() && run_.indices.loops[inner].kind() == ExprKind::Symbol)
      substitute_in(block, run_.indices.loops[inner], 0);
  }
  code.append(std::move(block));
}

}  // namespace fusescope::lowering
