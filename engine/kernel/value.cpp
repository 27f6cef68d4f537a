#include "kernel/value.h"

namespace fusescope::ir {
namespace {

Value make_value(ValueNode node) { return std::make_shared<const ValueNode>(std::move(node)); }

DType result_type(Primitive primitive, const std::vector<Value>& operands) {
  if (primitive == Primitive::Ratio) return DType::F32;
  using enum Primitive;
  if ((primitive >= Signbit && primitive <= IsFinite) || (primitive >= Eq && primitive <= Ge))
    return DType::Bool;
  if (primitive == Abs || primitive == Real || primitive == Imag) return real_type(operands[0]->type);
  return operands[primitive == Select ? 1 : 0]->type;
}

}  // namespace

std::string_view name_of(Primitive primitive) {
  // clang-format off
  static constexpr std::array<std::string_view, static_cast<size_t>(Primitive::RandomBits) + 1> names = {
      "cast", "bitcast", "neg", "abs", "not", "exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "sqrt",
      "rsqrt", "sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh", "tanh", "erf", "erfc",
      "fast_exp", "fast_log", "fast_sqrt", "tanh_by_exp", "fast_tanh", "floor",
      "ceil", "trunc", "round", "signbit", "isnan", "isinf", "isfinite", "real", "imag", "add", "sub", "mul",
      "div", "fmod", "remainder", "pow", "atan2", "fast_div", "ratio",
      "max", "min", "and", "or", "xor", "shift_left", "shift_right",
      "eq", "ne", "lt", "le", "gt", "ge", "select", "shuffle_xor", "random_bits"};
  // clang-format on
  return names[static_cast<size_t>(primitive)];
}

Value constant(Number number, DType type) {
  return make_value({.kind = ValueKind::Constant, .type = type, .number = number});
}

Value index_value(Expr index, DType type) {
  if (index.is_constant()) return constant(index.constant(), type);
  return make_value({.kind = ValueKind::Index, .type = type, .index = std::move(index)});
}

Value scalar_value(TensorId scalar, DType type) {
  return make_value({.kind = ValueKind::Scalar, .type = type, .scalar = scalar});
}

Value load(BufferId buffer, Expr index, DType type) {
  return make_value({.kind = ValueKind::Load, .type = type, .index = std::move(index), .buffer = buffer});
}

Value compute(Primitive primitive, std::vector<Value> operands) {
  const DType type = result_type(primitive, operands);
  return make_value(
      {.kind = ValueKind::Apply, .type = type, .primitive = primitive, .operands = std::move(operands)});
}

Value cast(Value value, DType type) {
  if (value->type == type) return value;
  return make_value(
      {.kind = ValueKind::Apply, .type = type, .primitive = Primitive::Cast, .operands = {std::move(value)}});
}

Value bitcast(Value value, DType type) {
  if (value->type == type) return value;
  return make_value({.kind = ValueKind::Apply,
                     .type = type,
                     .primitive = Primitive::Bitcast,
                     .operands = {std::move(value)}});
}

}  // namespace fusescope::ir
