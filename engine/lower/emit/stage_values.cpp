#include "lower/emit/stage_values.h"

#include <algorithm>
#include <cmath>

#include "algebra/bounds.h"
#include "algebra/print.h"
#include "base/text.h"
#include "lower/emit/op_values.h"
#include "lower/emit/random_values.h"
#include "lower/plan/loaded_lengths.h"
#include "lower/plan/stage_predicates.h"
#include "lower/plan/storage_layout.h"
#include "schedule/index_maps.h"
#include "schedule/positions.h"
#include "schedule/updates.h"

namespace fusescope::lowering {
namespace {

using ir::Primitive;
using ir::Value;

Value zero_of(DType type) { return ir::constant(int64_t{0}, type); }

DType natural_type(const Number& number) {
  return std::holds_alternative<bool>(number)      ? DType::Bool
         : std::holds_alternative<int64_t>(number) ? DType::I64
                                                   : DType::F64;
}

bool is_positive_zero(const Value& value) {
  return value->kind == ir::ValueKind::Constant && as_double(value->number) == 0 &&
         !std::signbit(as_double(value->number));
}

ir::BufferId status_buffer(ir::Program& program) {
  const auto found = std::ranges::find(program.buffers, ir::Role::Status, &ir::Buffer::role);
  if (found != program.buffers.end()) return ir::BufferId(found - program.buffers.begin());
  return program.buffers.add(
      {.name = "status", .type = DType::I32, .memory = Memory::Global, .role = ir::Role::Status});
}

}  // namespace

StageValues::StageValues(const Plan& plan, Code& code, StageId stage, bool at_finish,
                         std::vector<Value> totals)
    : code_(code),
      plan_(plan),
      id_(stage),
      run_(plan.stages[stage]),
      reads_(plan.nest.stages[stage].reads),
      totals_(std::move(totals)) {
  read_all(at_finish, std::nullopt);
}

StageValues::StageValues(const Plan& plan, Code& code, StageId stage, const StageRun& at, size_t operand)
    : code_(code), plan_(plan), id_(stage), run_(at), reads_(plan.nest.stages[stage].reads) {
  read_all(false, operand);
}

void StageValues::read_all(bool at_finish, std::optional<size_t> only) {
  values_.resize(reads_.reads.size());
  std::vector<int> uses(values_.size());
  std::vector<bool> chooses(values_.size());
  const auto count = [&](std::span<const OperandRead> operands, OpKind kind, int times = 1) {
    const bool repeats = has_trait(kind, OpTrait::RepeatsOperand);
    if (kind == OpKind::Where && operands.front().read >= 0) chooses[operands.front().read] = true;
    for (const OperandRead& operand : operands) {
      if (operand.read >= 0) uses[operand.read] += repeats ? 2 * times : times;
    }
  };
  const Schedule& schedule = plan_.schedule;
  for (size_t part = 0; part < reads_.parts.size(); ++part)
    count(reads_.parts[part], schedule.stages[id_].parts[part].op.kind);
  for (const Read& read : reads_.reads) {
    if (read.kind == Read::Kind::Folded)
      count(read.operands, schedule.stages[schedule.tensors[read.tensor].stage].parts[0].op.kind);
    if (read.kind == Read::Kind::Lookup) count(read.operands, OpKind::Sign);
  }
  std::vector<bool> needed =
      only ? reads_behind(reads_, reads_.parts.front()[*only].read) : std::vector(values_.size(), true);
  // A mask that follows from the indices is a condition on them, which passes can decide for a tile.
  for (size_t k = values_.size(); run_.is_masked && k-- > 0;) {
    const Read& read = reads_.reads[k];
    if (read.kind != Read::Kind::Folded) continue;
    if (needed[k] && uses[k] > 0) values_[k] = mask_by_position(read);
    if (values_[k]) needed[k] = false;
    if (values_[k] || uses[k] == 0)
      count(read.operands, schedule.stages[schedule.tensors[read.tensor].stage].parts[0].op.kind, -1);
  }
  for (size_t k = 0; k < values_.size(); ++k) {
    const Read& read = reads_.reads[k];
    if (!needed[k] || (!only && read.at_finish != at_finish) ||
        (uses[k] == 0 && read.kind != Read::Kind::Lookup))
      continue;
    Value value = read_value(k);
    if (!value) continue;
    const bool is_folded = read.kind == Read::Kind::Folded;
    if (uses[k] > 1 || (is_folded && value->kind == ir::ValueKind::Apply && !is_exact_narrowing(value))) {
      Origin origin = plan_.origin_of(id_);
      if (is_folded) origin.tensor = read.tensor;
      value =
          code_.from(origin).named(cat(schedule.tensors[read.tensor].name, is_folded ? "" : "_value"), value);
    }
    values_[k] = run_.is_masked && is_folded && chooses[k] ? mask_by_lengths(read, value) : std::move(value);
  }
}

Value StageValues::mask_by_position(const Read& read) {
  if (plan_.schedule.tensors[read.tensor].dtype != DType::Bool || !read.specified.is(1)) return nullptr;
  std::vector<Expr> compared;
  const std::optional<Expr> mask = value_by_position(plan_.schedule, {read.tensor, read.index}, &compared);
  if (!mask) return nullptr;
  make_room_for(compared);
  return ir::index_value(here(*mask), DType::Bool);
}

void StageValues::make_room_for(std::span<const Expr> compared) {
  for (const Expr& difference : compared) {
    for (const Expr& side : {here(difference), -here(difference)})
      code_.program().large_values.push_back(upper_bound(side, varies).value_or(0));
  }
}

Value StageValues::mask_by_lengths(const Read& read, const Value& computed) {
  if (plan_.schedule.tensors[read.tensor].dtype != DType::Bool || !read.specified.is(1) || read.at_finish)
    return computed;
  std::vector<LoadedLength> loaded;
  for (int depth = 0; depth < plan_.loop_count(id_); ++depth) {
    if (const SkippedLoop* loop = plan_.skipped_loop(id_, depth))
      std::ranges::copy(loop->lengths, std::back_inserter(loaded));
  }
  std::vector<Expr> compared;
  Lengths lengths;
  const std::optional<Expr> mask =
      loaded.empty() ? std::nullopt
                     : value_by_position(plan_.schedule, {read.tensor, read.index}, &compared, &lengths);
  if (!mask) return computed;
  const Expr known = with_lengths(plan_, *mask, lengths, run_.roots, loaded);
  if (mentions(known,
               [](const Symbol& symbol) { return symbol_number(symbol, SymbolUse::Length).has_value(); }))
    return computed;
  make_room_for(compared);
  return ir::compute(Primitive::Select, {ir::index_value(are_exact(loaded), DType::Bool),
                                         ir::index_value(known, DType::Bool), computed});
}

/// A read's guard joins those of the ops through which it is reached, and the tests for their margins.
ir::Predicate StageValues::guard_of(const Read& read) {
  if (read.guard.is(1)) return {};
  const auto blame = [&](const Expr& guard, Why why, TensorId tensor) {
    for (const Expr& test : conjuncts(guard)) guard_reasons_.try_emplace(test, why, Origin{tensor});
  };
  if (guard_reasons_.empty()) {
    for (size_t part = 0; part < reads_.parts.size(); ++part) {
      for (const OperandRead& operand : reads_.parts[part])
        blame(operand.guard, Why::OperandEdge, plan_.schedule.stages[id_].parts[part].op.out.front());
    }
    for (const Read& other : reads_.reads) {
      blame(other.specified, Why::Margin, other.tensor);
      for (const OperandRead& operand : other.operands) {
        if (other.kind == Read::Kind::Folded) blame(operand.guard, Why::OperandEdge, other.tensor);
      }
    }
  }
  ir::Predicate guard = ir::Predicate::explained(read.guard, [&](const Expr& test) {
    const auto found = guard_reasons_.find(test);
    return found != guard_reasons_.end() ? found->second : ir::Reason{Why::OperandEdge, plan_.origin_of(id_)};
  });
  guard.rewrite([&](const Expr& test) { return here(test); });
  return guard;
}

Value StageValues::read_value(size_t number) {
  const Read& read = reads_.reads[number];
  const ScheduledTensor& tensor = plan_.schedule.tensors[read.tensor];
  const ir::Predicate guard = guard_of(read);
  if (read.kind == Read::Kind::Lookup) {
    look_up(read, guard);
    return nullptr;
  }
  if (guard.is_false()) return zero_of(tensor.dtype);
  if (read.kind == Read::Kind::Stored) return stored_value(number, guard);
  const Part& part = plan_.schedule.stages[tensor.stage].parts.front();
  return where(here(read.specified), op_value(part, read.operands, here(read.index)), zero_of(tensor.dtype));
}

Value StageValues::stored_value(size_t number, const ir::Predicate& guard) {
  const Read& read = reads_.reads[number];
  const ScheduledTensor& tensor = plan_.schedule.tensors[read.tensor];
  const TensorBuffers& buffers = plan_.buffers[read.tensor];
  if (!tensor.stage && !buffers.global) return ir::scalar_value(read.tensor, tensor.dtype);
  if (product(plan_.refine(tensor.shape)).is(0)) return zero_of(tensor.dtype);
  ir::Element element;
  if (buffers.on_chip && plan_.stages[tensor.stage].kernel == run_.kernel) {
    element = on_chip_element(plan_, read.tensor, run_.located[number]);
  } else if (const std::vector<Expr> index = here(read.index); buffers.strides.size() == index.size()) {
    element = strided_element(buffers, index);
  } else {
    element = global_element(plan_, read.tensor,
                             locate(plan_.stages[tensor.stage].domain, {}, run_.indices, index));
  }
  if (guard.is_true()) return code_.load(element);
  const ir::Element held = code_.variable(cat(tensor.name, "_value"), zero_of(tensor.dtype));
  code_.when(guard, [&](Code& inside) { inside.store(held, inside.load(element)); });
  return code_.load(held);
}

void StageValues::look_up(const Read& read, const ir::Predicate& guard) {
  const Expr symbol = here(read.index[0]);
  const Expr extent = here(read.index[1]);
  const int source = read.operands.front().read;
  const Value index = read.found_by >= 0 ? totals_[read.found_by]
                      : source < 0       ? zero_of(DType::I64)
                                         : ir::cast(values_[source], DType::I64);
  if (less_equal(0, symbol).is(1)) return code_.add(ir::Let{symbol, index});
  const Value inside =
      ir::compute(Primitive::And, {ir::compute(Primitive::Ge, {index, zero_of(DType::I64)}),
                                   ir::compute(Primitive::Lt, {index, ir::index_value(extent, DType::I64)})});
  code_.add(ir::Let{symbol,
                    ir::compute(Primitive::Select, {inside, index, ir::constant(int64_t{-1}, DType::I64)})});

  if (read.found_by >= 0) return;

  ir::Program& program = code_.program();
  const ir::BufferId status = status_buffer(program);
  const Origin culprit{.tensor = read.tensor};
  auto report = std::ranges::find_if(
      program.reports, [&](const Diagnostic& one) { return one.highlights.front() == culprit; });
  if (report == program.reports.end()) {
    report = program.reports.insert(report,
                                    {.severity = Severity::Fault,
                                     .code = "index-out-of-range",
                                     .message = cat("an index of `", plan_.schedule.tensors[read.tensor].name,
                                                    "` is negative, or not below ", to_string(read.index[1])),
                                     .highlights = {culprit}});
  }
  const int64_t raised = report - program.reports.begin() + 1;
  code_.when(guard & ir::Predicate(less(symbol, 0), {Why::BadIndex, culprit}),
             [&](Code& inside_code) { inside_code.store({status, 0}, ir::constant(raised, DType::I32)); });
}

Value StageValues::where(const Expr& condition, const Value& then, const Value& otherwise) {
  if (condition.is_constant()) return condition.is(0) ? otherwise : then;
  return ir::compute(Primitive::Select, {ir::index_value(condition, DType::Bool), then, otherwise});
}

Value StageValues::operand_value(const Op& op, size_t k, const OperandRead& read, DType type, bool raw) {
  if (const auto* number = std::get_if<Number>(&op.in[k]))
    return ir::constant(*number, raw ? natural_type(*number) : type);
  if (const auto* size = std::get_if<Expr>(&op.in[k])) {
    code_.program().large_values.push_back(plan_.refine(*size));
    return ir::index_value(code_.program().large_values.back(), raw ? DType::I64 : type);
  }
  Value value = read.read < 0 ? zero_of(plan_.schedule.tensors[std::get<TensorId>(op.in[k])].dtype)
                              : values_[read.read];
  if (raw) return value;
  const bool is_scalar =
      value->kind == ir::ValueKind::Scalar && reads_.reads[read.read].kind == Read::Kind::Stored;
  const bool rounds_first = !is_scalar && !(is_welford(op.kind) && k > 0);
  if (rounds_first) value = ir::cast(value, op.promoted);
  return ir::cast(value->type != type && is_exact_narrowing(value) ? value->operands[0] : value, type);
}

Value StageValues::moved_value(const Op& op, std::span<const OperandRead> operands) {
  const DType type = plan_.schedule.tensors[op.out.front()].dtype;
  const bool has_one_source = op.kind != OpKind::Cat;
  Value value = ir::constant(op.attributes.value.value_or(int64_t{0}), type);
  bool is_last = !has_one_source;
  for (size_t k = has_one_source ? 1 : operands.size(); k-- > 0;) {
    const OperandRead& operand = operands[k];
    const Expr guard = here(operand.guard);
    if (guard.is(0)) continue;
    const Value source = ir::cast(operand_value(op, k, operand, type, true), type);
    // A guarded load has left 0 where it did not happen.
    const bool is_zero_outside = operand.read < 0 || reads_.reads[operand.read].kind == Read::Kind::Stored;
    value = std::exchange(is_last, false) || (is_zero_outside && is_positive_zero(value))
                ? source
                : where(guard, source, value);
  }
  return value;
}

Value StageValues::op_value(const Part& part, std::span<const OperandRead> operands,
                            std::span<const Expr> at) {
  const Op& op = part.op;
  const ScheduledTensor& result = plan_.schedule.tensors[op.out.front()];
  const Attributes& attributes = op.attributes;
  if (is_elementwise(op.kind)) {
    const bool only_chooses = op.kind == OpKind::Set || op.kind == OpKind::Where;
    std::vector<Value> values;
    values.reserve(op.in.size());
    for (size_t k = 0; k < op.in.size(); ++k) {
      const DType type = only_chooses || is_comparison(op.kind) ? op.promoted : arithmetic_type(op.promoted);
      values.push_back(operand_value(op, k, operands[k], type, is_taken_raw(op.kind, k)));
      if (is_comparison(op.kind)) values.back() = ir::cast(values.back(), arithmetic_type(type));
    }
    return ir::cast(part.form != OpForm::Plain ? approximate_value(op.kind, part.form, values)
                                               : elementwise_value(op.kind, values, result.dtype),
                    result.dtype);
  }
  const std::vector<Expr> shape = plan_.refine(result.shape);
  const auto whole = [&](const Expr& expr) {
    code_.program().large_values.push_back(plan_.refine(expr));
    return ir::index_value(code_.program().large_values.back(), DType::I64);
  };
  switch (op.kind) {
    case OpKind::Full: return ir::constant(*attributes.value, result.dtype);
    case OpKind::Iota: {
      Value value = ir::index_value(at[0], DType::I64);
      if (!attributes.step[0].is(1)) value = ir::compute(Primitive::Mul, {value, whole(attributes.step[0])});
      if (!attributes.start[0].is(0))
        value = ir::compute(Primitive::Add, {whole(attributes.start[0]), value});
      return ir::cast(value, result.dtype);
    }
    case OpKind::Uniform:
    case OpKind::Normal: {
      Flat flat;
      for (size_t axis = 0; axis < shape.size(); ++axis) flat.append(at[axis], shape[axis]);
      code_.program().large_values.push_back(flat.size);
      const auto given = [&](size_t k) {
        return k < op.in.size() ? ir::cast(operand_value(op, k, operands[k], DType::I64, true), DType::I64)
                                : zero_of(DType::I64);
      };
      const RandomKey key = op.in.empty() ? RandomKey{ir::constant(attributes.seed, DType::I64)}
                                          : RandomKey{given(0), given(1)};
      return ir::cast(random_value(op.kind, key, flat.index, result.dtype), result.dtype);
    }
    case OpKind::ViewAsReal: {
      const Value number = operand_value(op, 0, operands[0], result.dtype, true);
      return where(equal(at.back(), 0), ir::compute(Primitive::Real, {number}),
                   ir::compute(Primitive::Imag, {number}));
    }
    case OpKind::Reshape:
    case OpKind::Flatten: code_.program().large_values.push_back(product(shape)); [[fallthrough]];
    default: return moved_value(op, operands);
  }
}

Value StageValues::operand(size_t part, size_t k, DType type) {
  const Part& own = plan_.schedule.stages[id_].parts[part];
  const OperandRead& read = reads_.parts[part][k];
  if (k >= own.partials.size() && k < own.partials.size() + own.op.in.size())
    return operand_value(own.op, k - own.partials.size(), read, type, false);
  return read.read < 0 ? zero_of(type) : ir::cast(values_[read.read], type);
}

Value StageValues::chosen_term(size_t part, const Value& identity) {
  const OpKind kind = plan_.schedule.stages[id_].parts[part].op.kind;
  const Value term = kind == OpKind::Scatter ? ir::index_value(run_.roots.back(), identity->type)
                                             : operand(part, is_scan(kind) ? 0 : 2, identity->type);
  return where(here(reads_.parts[part][is_scan(kind) ? 0 : 1].guard), term, identity);
}

Value StageValues::scattered(size_t part) {
  const Part& own = plan_.schedule.stages[id_].parts[part];
  const auto given = [&](size_t k) {
    return operand(part, own.partials.size() + k,
                   own.op.kind == OpKind::Scatter ? own.op.promoted : arithmetic_type(own.op.promoted));
  };
  if (own.op.kind == OpKind::ScatterAdd) return arithmetic(Primitive::Add, given(0), totals_[part]);
  if (own.op.kind != OpKind::Scatter)
    return arithmetic(own.op.kind == OpKind::ScatterMax ? Primitive::Max : Primitive::Min, given(0),
                      totals_[part]);
  const Value is_written = ir::compute(Primitive::Ge, {totals_[part], zero_of(DType::I64)});
  return ir::compute(Primitive::Select, {is_written, given(2), given(0)});
}

Value StageValues::result() {
  return op_value(plan_.schedule.stages[id_].parts.front(), reads_.parts.front(), run_.roots);
}

void store_result(const Plan& plan, Code& code, StageId stage, TensorId tensor, const Value& value) {
  const StageRun& run = plan.stages[stage];
  const TensorBuffers& buffers = plan.buffers[tensor];
  Origin origin = plan.origin_of(stage);
  origin.tensor = tensor;
  Code own = code.from(origin);
  const Dimensions repeated = plan.kernels[run.kernel].used - run.iterated;
  Value stored = ir::cast(value, plan.schedule.tensors[tensor].dtype);
  if (buffers.on_chip) {
    const ir::Element element = on_chip_element(plan, tensor, run.indices.of);
    const bool is_private = run.memory == Memory::Local;
    if (buffers.global && !is_private)
      stored = own.named(cat(plan.schedule.tensors[tensor].name, "_value"), stored);
    own.when(is_private ? ir::Predicate() : first_along(plan, stage, repeated & Dimensions::threads()),
             [&](Code& inside) { inside.store(element, stored); });
    if (is_private) stored = own.load(element);
  }
  if (!buffers.global) return;
  const Dimensions settled =
      run.after_last ? plan.stages[run.after_last].reduced & Dimensions::blocks() : Dimensions();
  own.when(first_along(plan, stage, repeated - settled),
           [&](Code& inside) { inside.store(global_element(plan, tensor, run.element), stored); });
}

}  // namespace fusescope::lowering
