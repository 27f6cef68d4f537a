#include "codegen/primitives.h"

#include "codegen/spelling.h"

namespace fusescope::cuda {
namespace {

using enum ir::Primitive;

Code construct(DType type, Code value) { return call(type_name(type), {std::move(value)}); }
Code member(Code value, std::string_view name) {
  return code(operand(std::move(value), Binding::Atom), ".", name);
}
Code shuffle(const std::vector<Code>& operands) {
  return call("__shfl_xor_sync", {code("0xffffffff"), operands[0], operands[1]});
}

Code with_operator(ir::Primitive primitive, DType type, std::vector<Code> operands) {
  const InfixOperator op = infix_operator(primitive, type);
  ensure(!op.symbol.empty(), "a primitive meets a type that it is not defined for");
  return infix(std::move(operands[0]), op.symbol, std::move(operands[1]), op.binding);
}

/// For i32 and i64. The narrower integers come here as C promotes them, to int.
Code on_integers(ir::Primitive primitive, DType type, std::vector<Code> operands) {
  const bool promoted = size_of(type) == 1;
  const auto helper = [&](std::string_view name) {
    return call(cat(name, promoted ? "<int>" : ""), operands);
  };
  switch (primitive) {
    case Not: return prefix("~", std::move(operands[0]));
    case Neg: return promoted ? prefix("-", std::move(operands[0])) : helper("wrap_neg");
    case Abs: return helper("wrap_abs");
    case Add: return promoted ? with_operator(primitive, type, std::move(operands)) : helper("wrap_add");
    case Sub: return promoted ? with_operator(primitive, type, std::move(operands)) : helper("wrap_sub");
    case Mul: return promoted ? with_operator(primitive, type, std::move(operands)) : helper("wrap_mul");
    case Div: return helper("int_div");
    case Ratio: return call("ratio", operands);
    case Fmod: return helper("int_fmod");
    case Remainder: return helper("int_remainder");
    case Pow: return helper("int_pow");
    case ShiftLeft: return helper("shift_left");
    case ShiftRight: return helper("shift_right");
    case Max: return call("max", operands);
    case Min: return call("min", operands);
    case RandomBits: return call("random_bits", operands);
    case ShuffleXor: return shuffle(operands);
    default: return with_operator(primitive, type, std::move(operands));
  }
}

Code on_floats(ir::Primitive primitive, DType type, std::vector<Code> operands) {
  const std::string_view suffix = type == DType::F32 ? "f" : "";
  switch (primitive) {
    case Neg: return prefix("-", std::move(operands[0]));
    case Abs: return call(cat("fabs", suffix), operands);
    case Round: return call(cat("rint", suffix), operands);
    case Signbit: return call("signbit", operands);
    case IsNan: return call("isnan", operands);
    case IsInf: return call("isinf", operands);
    case IsFinite: return call("isfinite", operands);
    case Remainder: return call("float_remainder", operands);
    case FastExp:
    case FastLog:
    case FastSqrt:
    case TanhByExp:
    case FastTanh:
    case FastDiv: return call(name_of(primitive), operands);
    case Max: return call(cat("max", suffix, "_nan"), operands);
    case Min: return call(cat("min", suffix, "_nan"), operands);
    case ShuffleXor: return shuffle(operands);
    case Add:
    case Sub:
    case Mul:
    case Div: return with_operator(primitive, type, std::move(operands));
    default: return call(cat(name_of(primitive), suffix), operands);
  }
}

Code on_complex(ir::Primitive primitive, DType type, std::vector<Code> operands) {
  switch (primitive) {
    case Neg: return prefix("-", std::move(operands[0]));
    case Real: return member(std::move(operands[0]), "re");
    case Imag: return member(std::move(operands[0]), "im");
    case ShuffleXor: return call("complex_shuffle_xor", operands);
    case Add:
    case Sub:
    case Mul: return with_operator(primitive, type, std::move(operands));
    default: return call(cat("complex_", name_of(primitive)), operands);
  }
}

Code on_bools(ir::Primitive primitive, std::vector<Code> operands) {
  if (primitive == Not) return prefix("!", std::move(operands[0]));
  if (primitive == ShuffleXor) return construct(DType::Bool, shuffle(operands));
  return with_operator(primitive, DType::Bool, std::move(operands));
}

}  // namespace

Code convert(Code value, DType from, DType to) {
  if (from == to) return value;
  if (is_narrow_float(from)) return convert(construct(DType::F32, std::move(value)), DType::F32, to);
  if (to == DType::Bool) return infix(std::move(value), "!=", literal(int64_t{0}, from), Binding::Equality);
  if (is_complex(from) && is_complex(to)) return construct(to, std::move(value));
  if (is_complex(from)) return convert(member(std::move(value), "re"), real_type(from), to);
  if (passed_type(to) != to) return construct(to, convert(std::move(value), from, passed_type(to)));
  if (is_float(from) && is_integer(to)) {
    const DType whole = to == DType::I64 ? DType::I64 : DType::I32;
    return convert(call(cat(type_name(from), "_to_", type_name(whole)), {std::move(value)}), whole, to);
  }
  return construct(to, std::move(value));
}

Code apply(const ir::ValueNode& node, std::vector<Code> operands) {
  const ir::Primitive primitive = node.primitive;
  const DType type = node.operands[0]->type;
  if (primitive == Cast) return convert(std::move(operands[0]), type, node.type);
  if (primitive == Bitcast) return call(cat("bit_cast<", type_name(node.type), ">"), operands);
  if (primitive == Select) return choice(std::move(operands[0]), std::move(operands[1]), operands[2]);
  if (primitive >= Eq && primitive <= Ge) return with_operator(primitive, type, std::move(operands));
  if (type == DType::Bool) return on_bools(primitive, std::move(operands));
  if (is_complex(type)) return on_complex(primitive, type, std::move(operands));
  if (is_float(type)) return on_floats(primitive, type, std::move(operands));
  Code result = on_integers(primitive, type, std::move(operands));
  return size_of(type) == 1 ? construct(type, std::move(result)) : result;
}

}  // namespace fusescope::cuda
