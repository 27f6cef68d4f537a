#include "kernel/primitive_table.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "base/special_functions.h"
#include "base/text.h"

namespace fusescope::ir {
namespace {

// The types that primitives take. Narrow floats (f16, bf16, fp8) are only converted and chosen between.
bool any_type(DType /*type*/) { return true; }
bool computed_types(DType type) { return !is_narrow_float(type); }
bool ordered_types(DType type) { return computed_types(type) && !is_complex(type); }
bool wide_floats(DType type) { return is_float(type) && computed_types(type); }
bool floats_or_complex(DType type) { return wide_floats(type) || is_complex(type); }
bool real_numbers(DType type) { return wide_floats(type) || is_integer(type); }
bool all_numbers(DType type) { return real_numbers(type) || is_complex(type); }
bool plain_bits(DType type) { return type != DType::Bool && !is_complex(type); }
bool wide_integers(DType type) { return type == DType::I32 || type == DType::I64; }
template <DType Type>
bool only(DType type) {
  return type == Type;
}

/// A function of CUDA's math library, and the one of the host's that stands in for it.
PrimitiveSpec library(Primitive primitive, std::string_view name, bool (*takes)(DType), Price price,
                      PrimitiveSpec::Host host) {
  const PrimitiveSpec::Cuda cuda = {cat(name, "f"), cat(name), "",
                                    takes(DType::C64) ? cat("complex_", name) : ""};
  return {primitive, name, 1, takes, PrimitiveSpec::Gives::Same, price, cuda, host};
}

template <double (*Function)(double)>
constexpr PrimitiveSpec::Host through_f64 = {[](float x) { return static_cast<float>(Function(x)); },
                                             Function};

/// A function of assets/device_helpers.cuh that is built on an approximate instruction.
PrimitiveSpec approximate(Primitive primitive, std::string_view name, int operands, Price price) {
  return {primitive, name, operands, only<DType::F32>, PrimitiveSpec::Gives::Same, price, {cat(name)}};
}

std::vector<PrimitiveSpec> make_primitives() {
  using enum Primitive;
  using enum PrimitiveSpec::Gives;
  const Price free = {0};
  const Price plain = {1};
  const Price division = {10, 1, true};
  const Price short_function = {4, 1, false, 2};
  const Price polynomial = {24, 1, false, 2};
  const Price with_slow_path = {32, 1, true, 2};
  const PrimitiveSpec::Host reciprocal_root = {[](float x) { return 1 / std::sqrt(x); },
                                               [](double x) { return 1 / std::sqrt(x); }};
  // clang-format off
  return {
      {Cast, "cast", 1, any_type, Stated, plain},
      {Bitcast, "bitcast", 1, plain_bits, Stated, free},
      {Neg, "neg", 1, all_numbers, Same, free, {.integer = "wrap_neg"}},
      {Abs, "abs", 1, all_numbers, RealType, free, {"fabsf", "fabs", "wrap_abs", "complex_abs"}},
      {Not, "not", 1, is_whole, Same, plain},

      library(Exp, "exp", floats_or_complex, {8, 1, false, 2}, {::expf, ::exp}),
      library(Exp2, "exp2", wide_floats, short_function, {::exp2f, ::exp2}),
      library(Expm1, "expm1", wide_floats, polynomial, {::expm1f, ::expm1}),
      library(Log, "log", floats_or_complex, polynomial, {::logf, ::log}),
      library(Log2, "log2", wide_floats, polynomial, {::log2f, ::log2}),
      library(Log10, "log10", wide_floats, polynomial, {::log10f, ::log10}),
      library(Log1p, "log1p", wide_floats, polynomial, {::log1pf, ::log1p}),
      library(Sqrt, "sqrt", floats_or_complex, division, {::sqrtf, ::sqrt}),
      library(Rsqrt, "rsqrt", wide_floats, short_function, reciprocal_root),
      library(Sin, "sin", floats_or_complex, with_slow_path, {::sinf, ::sin}),
      library(Cos, "cos", floats_or_complex, with_slow_path, {::cosf, ::cos}),
      library(Tan, "tan", floats_or_complex, with_slow_path, {::tanf, ::tan}),
      library(Asin, "asin", wide_floats, polynomial, {::asinf, ::asin}),
      library(Acos, "acos", wide_floats, polynomial, {::acosf, ::acos}),
      library(Atan, "atan", wide_floats, polynomial, {::atanf, ::atan}),
      library(Sinh, "sinh", floats_or_complex, polynomial, {::sinhf, ::sinh}),
      library(Cosh, "cosh", floats_or_complex, polynomial, {::coshf, ::cosh}),
      library(Tanh, "tanh", floats_or_complex, {15, 2, false, 2}, {::tanhf, ::tanh}),
      library(Asinh, "asinh", wide_floats, polynomial, {::asinhf, ::asinh}),
      library(Acosh, "acosh", wide_floats, polynomial, {::acoshf, ::acosh}),
      library(Atanh, "atanh", wide_floats, polynomial, {::atanhf, ::atanh}),
      library(Erf, "erf", wide_floats, polynomial, {::erff, ::erf}),
      library(Erfc, "erfc", wide_floats, with_slow_path, {::erfcf, ::erfc}),
      library(Erfinv, "erfinv", wide_floats, with_slow_path, through_f64<inverse_erf>),
      library(Lgamma, "lgamma", wide_floats, {70, 2, true, 2}, through_f64<log_gamma>),
      {I0, "i0", 1, wide_floats, Same, with_slow_path, {"cyl_bessel_i0f", "cyl_bessel_i0"}, through_f64<bessel_i0>},
      {I1, "i1", 1, wide_floats, Same, with_slow_path, {"cyl_bessel_i1f", "cyl_bessel_i1"}, through_f64<bessel_i1>},

      approximate(FastExp, "fast_exp", 1, {2, 1}),
      approximate(FastExp2, "fast_exp2", 1, {1, 1}),
      approximate(FastLog, "fast_log", 1, {2, 1}),
      approximate(FastSqrt, "fast_sqrt", 1, {1, 1}),
      approximate(TanhByExp, "tanh_by_exp", 1, {6, 2}),
      approximate(FastTanh, "fast_tanh", 1, {1, 1}),
      approximate(FastErf, "fast_erf", 1, {11, 1}),
      approximate(FastDiv, "fast_div", 2, {4, 1}),

      {Floor, "floor", 1, wide_floats, Same, plain, {"floorf", "floor"}},
      {Ceil, "ceil", 1, wide_floats, Same, plain, {"ceilf", "ceil"}},
      {Trunc, "trunc", 1, wide_floats, Same, plain, {"truncf", "trunc"}},
      {Round, "round", 1, wide_floats, Same, plain, {"rintf", "rint"}},
      {Signbit, "signbit", 1, wide_floats, Test, plain, {"signbit", "signbit"}},
      {IsNan, "isnan", 1, wide_floats, Test, plain, {"isnan", "isnan"}},
      {IsInf, "isinf", 1, wide_floats, Test, plain, {"isinf", "isinf"}},
      {IsFinite, "isfinite", 1, wide_floats, Test, plain, {"isfinite", "isfinite"}},
      {Real, "real", 1, is_complex, RealType, free},
      {Imag, "imag", 1, is_complex, RealType, free},
      {MakeComplex, "complex", 2, wide_floats, ComplexType, free, {"c64", "c128"}},

      {Add, "add", 2, all_numbers, Same, plain, {.integer = "wrap_add"}},
      {Sub, "sub", 2, all_numbers, Same, plain, {.integer = "wrap_sub"}},
      // It is often fused with an addition.
      {Mul, "mul", 2, all_numbers, Same, {0.6}, {.integer = "wrap_mul"}},
      {Div, "div", 2, all_numbers, Same, division, {.integer = "int_div", .complex = "complex_div"}},
      {Fmod, "fmod", 2, real_numbers, Same, with_slow_path, {"fmodf", "fmod", "int_fmod"}},
      {Remainder, "remainder", 2, real_numbers, Same, with_slow_path,
       {"float_remainder", "float_remainder", "int_remainder"}},
      {Pow, "pow", 2, all_numbers, Same, {70, 2, true, 2}, {"powf", "pow", "int_pow", "complex_pow"}},
      {Atan2, "atan2", 2, wide_floats, Same, with_slow_path, {"atan2f", "atan2"}},
      {Ratio, "ratio", 2, wide_integers, F32, plain, {.integer = "ratio"}},
      {Max, "max", 2, real_numbers, Same, plain, {"maxf_nan", "max_nan", "max"}},
      {Min, "min", 2, real_numbers, Same, plain, {"minf_nan", "min_nan", "min"}},
      {And, "and", 2, is_whole, Same, plain},
      {Or, "or", 2, is_whole, Same, plain},
      {Xor, "xor", 2, is_whole, Same, plain},
      {ShiftLeft, "shift_left", 2, is_integer, Same, plain, {.integer = "shift_left"}},
      {ShiftRight, "shift_right", 2, is_integer, Same, plain, {.integer = "shift_right"}},
      {Eq, "eq", 2, computed_types, Comparison, plain},
      {Ne, "ne", 2, computed_types, Comparison, plain},
      {Lt, "lt", 2, ordered_types, Comparison, plain},
      {Le, "le", 2, ordered_types, Comparison, plain},
      {Gt, "gt", 2, ordered_types, Comparison, plain},
      {Ge, "ge", 2, ordered_types, Comparison, plain},

      {Select, "select", 3, any_type, Same, plain},
      {ShuffleXor, "shuffle_xor", 2, computed_types, Same, free, {.complex = "complex_shuffle_xor"}},
      {AnyLane, "any_lane", 1, only<DType::Bool>, Same, plain},
      {RandomBits, "random_bits", 2, only<DType::I64>, Same, {.instructions = 40, .growth = 0},
       {.integer = "random_bits"}},
      // A quarter of a call, which four neighbours share.
      {Philox, "philox", 4, only<DType::I64>, Same, {.instructions = 12, .growth = 0}, {.integer = "philox"}},
  };
  // clang-format on
}

}  // namespace

DType PrimitiveSpec::result_type(DType operand) const {
  if (gives == Gives::Comparison || gives == Gives::Test) return DType::Bool;
  if (gives == Gives::F32) return DType::F32;
  if (gives == Gives::ComplexType) return operand == DType::F64 ? DType::C128 : DType::C64;
  return gives == Gives::RealType ? real_type(operand) : operand;
}

std::span<const PrimitiveSpec> primitive_table() {
  static const std::vector<PrimitiveSpec> table = make_primitives();
  return table;
}

const PrimitiveSpec& spec_of(Primitive primitive) {
  static const RowIndex rows(primitive_table(), &PrimitiveSpec::primitive);
  return rows[primitive];
}

const PrimitiveSpec* find_primitive(std::string_view name) {
  const auto found = std::ranges::find(primitive_table(), name, &PrimitiveSpec::name);
  return found == primitive_table().end() ? nullptr : &*found;
}

std::string_view name_of(Primitive primitive) { return spec_of(primitive).name; }

bool is_comparison(Primitive primitive) {
  return spec_of(primitive).gives == PrimitiveSpec::Gives::Comparison;
}

}  // namespace fusescope::ir
