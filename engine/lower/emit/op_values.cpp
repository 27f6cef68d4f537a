#include "lower/emit/op_values.h"

#include <cmath>
#include <numbers>

#include "base/diagnostic.h"

namespace fusescope::lowering {
namespace {

using ir::compute;
using ir::Primitive;
using ir::Value;

std::optional<Primitive> primitive_for(OpKind kind) {
  using K = OpKind;
  using P = Primitive;
  // clang-format off
  static constexpr std::pair<OpKind, Primitive> same[] = {
      {K::Neg, P::Neg}, {K::Abs, P::Abs}, {K::Signbit, P::Signbit}, {K::Exp, P::Exp}, {K::Exp2, P::Exp2},
      {K::Expm1, P::Expm1}, {K::Log, P::Log}, {K::Log2, P::Log2}, {K::Log10, P::Log10}, {K::Log1p, P::Log1p},
      {K::Sqrt, P::Sqrt}, {K::Rsqrt, P::Rsqrt}, {K::Sin, P::Sin}, {K::Cos, P::Cos}, {K::Tan, P::Tan},
      {K::Asin, P::Asin}, {K::Acos, P::Acos}, {K::Atan, P::Atan}, {K::Sinh, P::Sinh}, {K::Cosh, P::Cosh},
      {K::Tanh, P::Tanh}, {K::Erf, P::Erf}, {K::Erfc, P::Erfc}, {K::Floor, P::Floor}, {K::Ceil, P::Ceil},
      {K::Round, P::Round}, {K::Trunc, P::Trunc}, {K::Isnan, P::IsNan}, {K::Isinf, P::IsInf},
      {K::Isfinite, P::IsFinite}, {K::LogicalNot, P::Not}, {K::BitwiseNot, P::Not}, {K::Real, P::Real},
      {K::Imag, P::Imag}, {K::Add, P::Add}, {K::Sub, P::Sub}, {K::Mul, P::Mul}, {K::Div, P::Div},
      {K::TruncDiv, P::Div}, {K::Pow, P::Pow}, {K::Atan2, P::Atan2}, {K::Fmod, P::Fmod},
      {K::Remainder, P::Remainder}, {K::Maximum, P::Max}, {K::Minimum, P::Min}, {K::Eq, P::Eq}, {K::Ne, P::Ne},
      {K::Lt, P::Lt}, {K::Le, P::Le}, {K::Gt, P::Gt}, {K::Ge, P::Ge}, {K::LogicalAnd, P::And},
      {K::LogicalOr, P::Or}, {K::BitwiseAnd, P::And}, {K::BitwiseOr, P::Or}, {K::BitwiseXor, P::Xor},
      {K::ShiftLeft, P::ShiftLeft}, {K::ShiftRight, P::ShiftRight}, {K::Where, P::Select}};
  // clang-format on
  for (const auto& [op, primitive] : same) {
    if (op == kind) return primitive;
  }
  return std::nullopt;
}

/// The ops whose primitive takes only real floats, on other types.
Value on_other_types(OpKind kind, const Value& x) {
  using enum OpKind;
  const Value zero = ir::constant(int64_t{0}, x->type);
  if (is_complex(x->type)) {
    if (kind == Rsqrt)
      return compute(Primitive::Div, {ir::constant(int64_t{1}, x->type), compute(Primitive::Sqrt, {x})});
    if (kind != Isnan && kind != Isinf && kind != Isfinite) return nullptr;
    const auto of_part = [&](Primitive part) { return compute(*primitive_for(kind), {compute(part, {x})}); };
    return compute(kind == Isfinite ? Primitive::And : Primitive::Or,
                   {of_part(Primitive::Real), of_part(Primitive::Imag)});
  }
  if (kind == Real) return x;
  if (is_float(x->type)) return nullptr;
  if (kind >= Floor && kind <= Trunc) return x;
  if (kind >= Isnan && kind <= Isfinite) return ir::constant(kind == Isfinite, DType::Bool);
  return kind == Signbit ? compute(Primitive::Lt, {x, zero}) : nullptr;
}

Value uniform_draw(int64_t seed, const Value& counter, DType type) {
  constexpr int random_bits = 53;
  const int digits = type == DType::BF16  ? 8
                     : type == DType::F16 ? 11
                     : type == DType::F32 ? 24
                                          : random_bits;
  Value bits = compute(Primitive::RandomBits, {ir::constant(seed, DType::I64), counter});
  if (digits < random_bits) {
    bits = ir::cast(
        compute(Primitive::ShiftRight, {bits, ir::constant(int64_t{random_bits - digits}, DType::I64)}),
        DType::I32);
  }
  const DType wide = arithmetic_type(type);
  return compute(Primitive::Mul, {ir::cast(bits, wide), ir::constant(std::ldexp(1.0, -digits), wide)});
}

}  // namespace

Value arithmetic(Primitive primitive, const Value& a, const Value& b) {
  if (a->type == DType::Bool && (primitive == Primitive::Add || primitive == Primitive::Max))
    primitive = Primitive::Or;
  if (a->type == DType::Bool && (primitive == Primitive::Mul || primitive == Primitive::Min))
    primitive = Primitive::And;
  return compute(primitive, {a, b});
}

bool is_taken_raw(OpKind kind, size_t operand) {
  using enum OpKind;
  return kind == Cast || kind == Bitcast || kind == LogicalNot || kind == LogicalAnd || kind == LogicalOr ||
         (kind == Where && operand == 0);
}

Value elementwise_value(OpKind kind, const std::vector<Value>& operands, DType result) {
  using enum Primitive;
  const Value& a = operands.front();
  const Value& b = operands[std::min<size_t>(1, operands.size() - 1)];
  const Value& c = operands.back();
  const auto number = [&](int64_t value) { return ir::constant(value, a->type); };
  const auto truth = [](const Value& value) { return ir::cast(value, DType::Bool); };
  switch (kind) {
    case OpKind::Set:
    case OpKind::Cast: return a;
    case OpKind::Bitcast: return ir::bitcast(a, result);
    case OpKind::Sign:
      return compute(Sub, {ir::cast(compute(Gt, {a, number(0)}), a->type),
                           ir::cast(compute(Lt, {a, number(0)}), a->type)});
    case OpKind::Relu: return arithmetic(Max, a, number(0));
    case OpKind::Reciprocal: return compute(Div, {number(1), a});
    case OpKind::Sigmoid:
      return compute(Div, {number(1), compute(Add, {number(1), compute(Exp, {compute(Neg, {a})})})});
    case OpKind::TruncDiv:
      return is_float(a->type) ? compute(Trunc, {compute(Div, {a, b})}) : compute(Div, {a, b});
    case OpKind::LogicalNot: return compute(Not, {truth(a)});
    case OpKind::LogicalAnd: return compute(And, {truth(a), truth(b)});
    case OpKind::LogicalOr: return compute(Or, {truth(a), truth(b)});
    case OpKind::Clamp: return arithmetic(Min, arithmetic(Max, a, b), c);
    case OpKind::Lerp: return compute(Add, {a, compute(Mul, {c, compute(Sub, {b, a})})});
    case OpKind::Threshold: return compute(Select, {compute(Le, {a, b}), c, a});
    default: break;
  }
  if (Value special = operands.size() == 1 ? on_other_types(kind, a) : nullptr) return special;
  const std::optional<Primitive> primitive = primitive_for(kind);
  ensure(primitive.has_value(), "an elementwise op has no lowering");
  return operands.size() == 2 ? arithmetic(*primitive, a, b) : compute(*primitive, operands);
}

Value approximate_value(OpKind kind, bool by_exp, const std::vector<Value>& operands) {
  using enum Primitive;
  const Value one = ir::constant(int64_t{1}, DType::F32);
  switch (kind) {
    case OpKind::Exp: return compute(FastExp, operands);
    case OpKind::Log: return compute(FastLog, operands);
    case OpKind::Sqrt: return compute(FastSqrt, operands);
    case OpKind::Tanh: return compute(by_exp ? TanhByExp : FastTanh, operands);
    case OpKind::Reciprocal: return compute(FastDiv, {one, operands[0]});
    case OpKind::Sigmoid:
      return compute(FastDiv, {one, compute(Add, {one, compute(FastExp, {compute(Neg, operands)})})});
    default: return compute(FastDiv, operands);
  }
}

Value random_value(OpKind kind, int64_t seed, const Expr& index, DType type) {
  using enum Primitive;
  const Value counter = ir::index_value(index, DType::I64);
  if (kind == OpKind::Uniform) return uniform_draw(seed, counter, type);
  // Box and Muller's transform of two draws.
  const DType wide = arithmetic_type(type);
  const auto number = [&](double value) { return ir::constant(value, wide); };
  const Value even = compute(Mul, {counter, ir::constant(int64_t{2}, DType::I64)});
  const Value odd = compute(Add, {even, ir::constant(int64_t{1}, DType::I64)});
  const Value logarithm = compute(Log, {compute(Sub, {number(1), uniform_draw(seed, even, wide)})});
  const Value angle = compute(Mul, {number(2 * std::numbers::pi), uniform_draw(seed, odd, wide)});
  return compute(Mul, {compute(Sqrt, {compute(Mul, {number(-2), logarithm})}), compute(Cos, {angle})});
}

}  // namespace fusescope::lowering
