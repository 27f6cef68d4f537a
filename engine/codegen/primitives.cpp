#include "codegen/primitives.h"

#include <algorithm>

#include "codegen/helpers.h"
#include "codegen/spelling.h"
#include "kernel/primitive_table.h"

namespace fusescope::cuda {
namespace {

using enum ir::Primitive;

Code construct(DType type, Code value) { return call(type_name(type), {std::move(value)}); }
Code member(Code value, std::string_view name) {
  return code(operand(std::move(value), Binding::Atom), ".", name);
}

/// Empty where CUDA has an operator.
std::string function_for(ir::Primitive primitive, DType type) {
  const ir::PrimitiveSpec::Cuda& names = spec_of(primitive).cuda;
  if (type == DType::Bool) return {};
  if (is_complex(type)) return names.complex;
  if (is_float(type)) return type == DType::F32 ? names.f32 : names.f64;
  if (size_of(type) > 2) return names.integer;
  // C promotes the narrower integers to int, in which these cannot overflow.
  if (primitive == Neg || primitive == Add || primitive == Sub || primitive == Mul) return {};
  return is_helper(names.integer) ? names.integer + "<int>" : names.integer;
}

Code computed(ir::Primitive primitive, DType type, std::vector<Code> operands) {
  if (const std::string function = function_for(primitive, type); !function.empty())
    return call(function, operands);
  switch (primitive) {
    case Neg: return prefix("-", std::move(operands[0]));
    case Not: return prefix(type == DType::Bool ? "!" : "~", std::move(operands[0]));
    case Real: return member(std::move(operands[0]), "re");
    case Imag: return member(std::move(operands[0]), "im");
    case ShuffleXor: return call("__shfl_xor_sync", {code("0xffffffff"), operands[0], operands[1]});
    case AnyLane: return call("__any_sync", {code("0xffffffff"), operands[0]});
    default: break;
  }
  const InfixOperator op = infix_operator(primitive, type);
  ensure(!op.symbol.empty(), "a primitive meets a type that it is not defined for");
  return infix(std::move(operands[0]), op.symbol, std::move(operands[1]), op.binding);
}

}  // namespace

Code convert(Code value, DType from, DType to) {
  if (from == to) return value;
  if (is_narrow_float(from)) return convert(construct(DType::F32, std::move(value)), DType::F32, to);
  if (to == DType::Bool) return infix(std::move(value), "!=", literal(int64_t{0}, from), Binding::Equality);
  if (is_complex(from) && is_complex(to)) return construct(to, std::move(value));
  if (is_complex(from)) return convert(member(std::move(value), "re"), real_type(from), to);
  if (passed_type(to) != to) return construct(to, convert(std::move(value), from, passed_type(to)));
  if (is_integer(from) && size_of(from) <= 2 && to == DType::F32)
    return call("short_to_f32", {std::move(value)});
  if (is_float(from) && is_integer(to)) {
    const DType whole = to == DType::I64 ? DType::I64 : DType::I32;
    return convert(call(cat(type_name(from), "_to_", type_name(whole)), {std::move(value)}), whole, to);
  }
  return construct(to, std::move(value));
}

std::optional<NarrowExtreme> as_narrow_extreme(const ir::ValueNode& node) {
  const auto is_cast = [](const ir::ValueNode& one) {
    return one.kind == ir::ValueKind::Apply && one.primitive == Cast;
  };
  if (!is_cast(node) || !is_narrow_float(node.type) || size_of(node.type) != 2) return std::nullopt;
  const ir::ValueNode& wide = *node.operands[0];
  const auto is_widened = [&](const ir::Value& one) {
    return is_cast(*one) && one->operands[0]->type == node.type;
  };
  if (wide.kind != ir::ValueKind::Apply || (wide.primitive != Max && wide.primitive != Min) ||
      !std::ranges::all_of(wide.operands, is_widened))
    return std::nullopt;
  return NarrowExtreme{cat(wide.primitive == Max ? "max_" : "min_", type_name(node.type)),
                       wide.operands[0]->operands[0], wide.operands[1]->operands[0]};
}

Code apply(const ir::ValueNode& node, std::vector<Code> operands) {
  const ir::Primitive primitive = node.primitive;
  const DType type = node.operands[0]->type;
  if (primitive == Cast) return convert(std::move(operands[0]), type, node.type);
  if (primitive == Bitcast) return call(cat("bit_cast<", type_name(node.type), ">"), operands);
  if (primitive == Select) return choice(std::move(operands[0]), std::move(operands[1]), operands[2]);
  Code result = computed(primitive, type, std::move(operands));
  const bool is_promoted =
      is_integer(node.type) ? size_of(node.type) <= 2 : node.type == DType::Bool && joins_lanes(primitive);
  return is_promoted ? construct(type, std::move(result)) : result;
}

}  // namespace fusescope::cuda
