// Typed values in the kernel IR: immutable expression trees without side effects.
#pragma once
#include <memory>
#include <vector>

#include "algebra/expr.h"
#include "base/dtype.h"
#include "base/ids.h"

namespace fusescope::ir {

using BufferId = Id<struct BufferTag>;

/// The operations that the CUDA printer and the simulator each implement.
///
/// Operands have one type, which is also the result's, unless noted. Narrow floats (f16, bf16, fp8) only
/// meet Cast, Bitcast and Select. Integer arithmetic wraps. Bool only meets the comparisons, And, Or,
/// Xor, Not, Select, the casts and ShuffleXor. Complex numbers meet Neg, Abs, Exp, Log, Sqrt, Sin, Cos,
/// Tan, Sinh, Cosh, Tanh, Add, Sub, Mul, Div, Pow, Eq, Ne, Real, Imag, Cast, Select and ShuffleXor.
// clang-format off
enum class Primitive : uint8_t {
  /// To the value's type. Float to integer truncates, saturates at i32 or i64 and maps NaN to 0; i8 and
  /// u8 take the low bits of the i32. Anything to bool is `!= 0`. Anything to a narrow float goes through
  /// f32, to nearest even; fp8 saturates to its largest finite value. Complex to real keeps the real part.
  Cast,
  Bitcast,  ///< To a type of the same size, neither bool nor complex.
  Neg,
  Abs,  ///< Of a complex number: its real type.
  Not,  ///< Logical for bool, bitwise for integers, as are And, Or and Xor.
  Exp, Exp2, Expm1, Log, Log2, Log10, Log1p, Sqrt, Rsqrt, Sin, Cos, Tan, Asin, Acos, Atan, Sinh, Cosh, Tanh,
  Erf, Erfc,
  /// Of f32, by the GPU's approximate instructions, as is FastDiv. FastExp gives 0 below 2^-126.
  FastExp, FastLog, FastSqrt, TanhByExp, FastTanh,
  Floor, Ceil, Trunc,
  Round,  ///< Halves to even.
  Signbit, IsNan, IsInf, IsFinite,  ///< Of a float; bool.
  Real, Imag,                       ///< Of a complex number; its real type.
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
  /// (i64 seed, i64 counter): an i64 of 53 random bits, `mix(mix(seed) + (counter + 1) * 0x9e3779b97f4a7c15) >> 11`
  /// in unsigned arithmetic, where `mix` is SplitMix64's finalizer.
  RandomBits,
};
// clang-format on

/// Lower case, as the loop-nest printer shows it.
std::string_view name_of(Primitive primitive);

enum class ValueKind : uint8_t {
  Constant,  ///< `number`, converted to `type` as Cast would.
  Index,     ///< `index`, converted to `type`.
  Scalar,    ///< The run-time scalar `scalar`.
  Load,      ///< `buffer[index]`
  Apply,     ///< `primitive(operands...)`
};

struct ValueNode;
using Value = std::shared_ptr<const ValueNode>;

struct ValueNode {
  ValueKind kind = ValueKind::Constant;
  DType type = DType::F32;
  Number number;
  Expr index;
  TensorId scalar;
  BufferId buffer;
  Primitive primitive = Primitive::Cast;
  std::vector<Value> operands;
};

Value constant(Number number, DType type);
Value index_value(Expr index, DType type);
Value scalar_value(TensorId scalar, DType type);
Value load(BufferId buffer, Expr index, DType type);
/// Works out the result's type. Not for the two casts.
Value compute(Primitive primitive, std::vector<Value> operands);
/// Returns `value` itself when it has the type already.
Value cast(Value value, DType type);
Value bitcast(Value value, DType type);

}  // namespace fusescope::ir
