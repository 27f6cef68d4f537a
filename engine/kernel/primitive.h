// The operations that the CUDA printer and the simulator each implement. The order here means nothing: all
// that is known of a primitive is in primitive_table.cpp.
#pragma once
#include <cstdint>
#include <string_view>

namespace fusescope::ir {

/// Operands have one type, which is also the result's, unless noted. Integer arithmetic wraps.
// clang-format off
enum class Primitive : uint8_t {
  /// To the value's type. Float to integer truncates, saturates at i32 or i64 and maps NaN to 0; shorter
  /// ones take the low bits of the i32. Anything to bool is `!= 0`. Anything to a narrow float goes through
  /// f32, to nearest even; fp8 saturates to its largest finite value. Complex to real keeps the real part.
  Cast,
  Bitcast,  ///< To a type of the same size, neither bool nor complex.
  Neg,
  Abs,  ///< Of a complex number: its real type.
  Not,  ///< Logical for bool, bitwise for integers, as are And, Or and Xor.
  Exp, Exp2, Expm1, Log, Log2, Log10, Log1p, Sqrt, Rsqrt, Sin, Cos, Tan, Asin, Acos, Atan, Sinh, Cosh, Tanh,
  Asinh, Acosh, Atanh, Erf, Erfc, Erfinv, Lgamma, I0, I1,
  /// Of f32, by the GPU's approximate instructions, as is FastDiv. FastExp gives 0 below 2^-126.
  FastExp, FastExp2, FastLog, FastSqrt, TanhByExp, FastTanh, FastErf,
  Floor, Ceil, Trunc,
  Round,  ///< Halves to even.
  Signbit, IsNan, IsInf, IsFinite,  ///< Of a float; bool.
  Real, Imag,                       ///< Of a complex number; its real type.
  MakeComplex,                      ///< From those two.
  Add, Sub, Mul,
  Div,        ///< Integers truncate; x / 0 is 0, and the lowest value / -1 wraps.
  Fmod,       ///< The dividend's sign. For integers, x % 0 and x % -1 are 0.
  Remainder,  ///< The divisor's sign; the same integer cases.
  Pow,        ///< For integers with a negative exponent: 0, unless the base is 1 or -1.
  Atan2, FastDiv,
  Ratio,  ///< Of two i32 or i64: their quotient as f32s, and NaN if the divisor is 0. It needs no branch.
  Max, Min,  ///< NaN if either is.
  And, Or, Xor,
  ShiftLeft, ShiftRight,  ///< A count outside the type's width shifts every bit out. Right is arithmetic.
  Eq, Ne, Lt, Le, Gt, Ge,  ///< Bool.
  Select,  ///< (bool, then, otherwise). All three may be evaluated.
  /// (value, i32 lane mask): the value of lane `lane ^ mask`. All 32 lanes of the warp take part.
  ShuffleXor,
  AnyLane,  ///< Whether a bool holds in any lane of the warp. All 32 take part.
  /// (i64 seed, i64 counter): an i64 of 53 random bits, `mix(mix(seed) + (counter + 1) * 0x9e3779b97f4a7c15) >> 11`
  /// in unsigned arithmetic, where `mix` is SplitMix64's finalizer.
  RandomBits,
  /// (i64 key, i64 stream, i64 block, i64 word): the 32 bits of word `word & 3` of Philox4x32-10, whose counter
  /// has the block in its low half and the stream in its high half.
  Philox,
};
// clang-format on

/// Lower case, as the loop-nest printer shows it.
std::string_view name_of(Primitive primitive);
bool is_comparison(Primitive primitive);
/// Whether all the lanes of a warp must reach it together.
constexpr bool joins_lanes(Primitive primitive) {
  return primitive == Primitive::ShuffleXor || primitive == Primitive::AnyLane;
}

}  // namespace fusescope::ir
