#include "sim/arithmetic.h"

#include <functional>

#include "kernel/primitive_table.h"
#include "sim/faults.h"
#include "sim/machine.h"
#include "sim/scalar_math.h"
#include "tensor/narrow_float.h"

namespace fusescope::sim {
namespace {

/// A bool is a byte in a register: an idle lane may hold any bits.
template <class T>
using InRegister = std::conditional_t<std::same_as<T, bool>, uint8_t, T>;

/// The instruction that applies a lambda without captures, of one or two `T`s, to each lane.
template <class T, class Function>
Handler lanewise(Function /*function*/) {
  return [](const Instruction& instruction, Warp& warp) {
    const T* const a = warp.at<T>(instruction.a.at);
    const T* const b = warp.at<T>(instruction.b.at);
    const auto result = [=](int lane) {
      if constexpr (std::invocable<Function, T>) {
        return Function()(a[lane]);
      } else {
        return Function()(a[lane], b[lane]);
      }
    };
    auto* const out = warp.at<InRegister<decltype(result(0))>>(instruction.out);
    for (int lane = warp.begin, end = warp.end; lane < end; ++lane) out[lane] = result(lane);
    return after(instruction);
  };
}

template <class T>
Handler comparison_handler(ir::Primitive primitive) {
  using enum ir::Primitive;
  switch (primitive) {
    case Eq: return lanewise<T>(std::equal_to<>());
    case Ne: return lanewise<T>(std::not_equal_to<>());
    case Lt: return lanewise<T>(std::less<>());
    case Le: return lanewise<T>(std::less_equal<>());
    case Gt: return lanewise<T>(std::greater<>());
    case Ge: return lanewise<T>(std::greater_equal<>());
    default: return nullptr;
  }
}

const Instruction* philox_lanes(const Instruction& instruction, Warp& warp) {
  for (int lane = warp.begin; lane < warp.end; ++lane) {
    const auto of = [&](Register operand) { return warp.at<int64_t>(operand)[lane]; };
    warp.at<int64_t>(instruction.out)[lane] =
        philox(of(instruction.a.at), of(instruction.b.at), of(instruction.c.at), of(instruction.d));
  }
  return after(instruction);
}

template <class T>
Handler integer_handler(ir::Primitive primitive) {
  using enum ir::Primitive;
  switch (primitive) {
    case Neg: return lanewise<T>([](T a) { return wrapping_subtract(T{0}, a); });
    case Abs: return lanewise<T>([](T a) { return a < 0 ? wrapping_subtract(T{0}, a) : a; });
    case Not: return lanewise<T>(std::bit_not<>());
    case Add: return lanewise<T>([](T a, T b) { return wrapping_add(a, b); });
    case Sub: return lanewise<T>([](T a, T b) { return wrapping_subtract(a, b); });
    case Mul: return lanewise<T>([](T a, T b) { return wrapping_multiply(a, b); });
    case Div: return lanewise<T>([](T a, T b) { return integer_quotient(a, b); });
    case Ratio:
      return lanewise<T>(
          [](T a, T b) { return b == 0 ? NAN : static_cast<float>(a) / static_cast<float>(b); });
    case Fmod: return lanewise<T>([](T a, T b) { return integer_rest(a, b); });
    case Remainder: return lanewise<T>([](T a, T b) { return with_divisor_sign(integer_rest(a, b), b); });
    case Pow: return lanewise<T>([](T a, T b) { return integer_power(a, b); });
    case Max: return lanewise<T>([](T a, T b) { return a > b ? a : b; });
    case Min: return lanewise<T>([](T a, T b) { return a < b ? a : b; });
    case And: return lanewise<T>(std::bit_and<>());
    case Or: return lanewise<T>(std::bit_or<>());
    case Xor: return lanewise<T>(std::bit_xor<>());
    case ShiftLeft: return lanewise<T>([](T a, T b) { return is_shift_count(b) ? a << b : 0; });
    case ShiftRight:
      return lanewise<T>(
          [](T a, T b) { return a >> (is_shift_count(b) ? b : std::numeric_limits<T>::digits); });
    case RandomBits: return lanewise<int64_t>([](int64_t a, int64_t b) { return random_bits(a, b); });
    case Philox: return &philox_lanes;
    default: return comparison_handler<T>(primitive);
  }
}

/// What real and complex numbers have in common.
template <class T>
Handler common_handler(ir::Primitive primitive) {
  using enum ir::Primitive;
  switch (primitive) {
    case Neg: return lanewise<T>(std::negate<>());
    case Abs: return lanewise<T>([](T a) { return std::abs(a); });
    case Add: return lanewise<T>(std::plus<>());
    case Sub: return lanewise<T>(std::minus<>());
    case Eq: return lanewise<T>(std::equal_to<>());
    case Ne: return lanewise<T>(std::not_equal_to<>());
    default: return nullptr;
  }
}

/// Calls the host's function that the table gives for the primitive `instruction.number`.
template <class T>
const Instruction* call_library(const Instruction& instruction, Warp& warp) {
  const ir::PrimitiveSpec::Host& host = spec_of(static_cast<ir::Primitive>(instruction.number)).host;
  const auto function = std::get<T (*)(T)>(std::pair(host.f32, host.f64));
  const T* const a = warp.at<T>(instruction.a.at);
  T* const out = warp.at<T>(instruction.out);
  for (int lane = warp.begin, end = warp.end; lane < end; ++lane) out[lane] = function(a[lane]);
  return after(instruction);
}

template <class T>
Handler float_handler(ir::Primitive primitive) {
  using enum ir::Primitive;
  if (spec_of(primitive).host.f32 != nullptr) return &call_library<T>;
  switch (primitive) {
    case FastExp: return lanewise<float>([](float a) { return fast_exponential(a); });
    case FastExp2: return lanewise<float>([](float a) { return fast_power_of_two(a); });
    case FastErf: return lanewise<float>([](float a) { return std::erf(a); });
    case FastLog: return lanewise<float>([](float a) { return std::log2(a) * std::numbers::ln2_v<float>; });
    case FastSqrt: return lanewise<float>([](float a) { return std::sqrt(a); });
    case TanhByExp: return lanewise<float>([](float a) { return 2 / (fast_exponential(-2 * a) + 1) - 1; });
    case FastTanh: return lanewise<float>([](float a) { return std::tanh(a); });
    case FastDiv: return lanewise<float>([](float a, float b) { return fast_quotient(a, b); });
    case Floor: return lanewise<T>([](T a) { return std::floor(a); });
    case Ceil: return lanewise<T>([](T a) { return std::ceil(a); });
    case Trunc: return lanewise<T>([](T a) { return std::trunc(a); });
    case Round: return lanewise<T>([](T a) { return std::rint(a); });
    case Signbit: return lanewise<T>([](T a) { return std::signbit(a); });
    case IsNan: return lanewise<T>([](T a) { return std::isnan(a); });
    case IsInf: return lanewise<T>([](T a) { return std::isinf(a); });
    case IsFinite: return lanewise<T>([](T a) { return std::isfinite(a); });
    case Mul: return lanewise<T>(std::multiplies<>());
    case Div: return lanewise<T>(std::divides<>());
    case Fmod: return lanewise<T>([](T a, T b) { return std::fmod(a, b); });
    case Remainder: return lanewise<T>([](T a, T b) { return with_divisor_sign(std::fmod(a, b), b); });
    case Pow: return lanewise<T>([](T a, T b) { return std::pow(a, b); });
    case MakeComplex: return lanewise<T>([](T a, T b) { return std::complex<T>(a, b); });
    case Atan2: return lanewise<T>([](T a, T b) { return std::atan2(a, b); });
    case Max: return lanewise<T>([](T a, T b) { return float_max(a, b); });
    case Min: return lanewise<T>([](T a, T b) { return float_min(a, b); });
    default: break;
  }
  const Handler comparison = comparison_handler<T>(primitive);
  return comparison != nullptr ? comparison : common_handler<T>(primitive);
}

template <class T>
Handler complex_handler(ir::Primitive primitive) {
  using enum ir::Primitive;
  switch (primitive) {
    case Real: return lanewise<T>([](T a) { return a.real(); });
    case Imag: return lanewise<T>([](T a) { return a.imag(); });
    case Exp: return lanewise<T>([](T a) { return std::exp(a); });
    case Log: return lanewise<T>([](T a) { return std::log(a); });
    case Sqrt: return lanewise<T>([](T a) { return std::sqrt(a); });
    case Sin: return lanewise<T>([](T a) { return std::sin(a); });
    case Cos: return lanewise<T>([](T a) { return std::cos(a); });
    case Tan: return lanewise<T>([](T a) { return std::tan(a); });
    case Sinh: return lanewise<T>([](T a) { return std::sinh(a); });
    case Cosh: return lanewise<T>([](T a) { return std::cosh(a); });
    case Tanh: return lanewise<T>([](T a) { return std::tanh(a); });
    case Mul: return lanewise<T>([](T a, T b) { return complex_product(a, b); });
    case Div: return lanewise<T>([](T a, T b) { return complex_quotient(a, b); });
    case Pow: return lanewise<T>([](T a, T b) { return complex_power(a, b); });
    default: return common_handler<T>(primitive);
  }
}

template <class T>
const Instruction* select_lanes(const Instruction& instruction, Warp& warp) {
  for (int lane = warp.begin; lane < warp.end; ++lane) {
    const Source chosen = warp.at<uint8_t>(instruction.a.at)[lane] != 0 ? instruction.b : instruction.c;
    warp.at<T>(instruction.out)[lane] = warp.at<T>(chosen.at)[lane];
  }
  return after(instruction);
}

template <class T>
const Instruction* shuffle_lanes(const Instruction& instruction, Warp& warp) {
  if (warp.active != ~Mask{0}) fail_shuffle(warp, instruction);
  for (int lane = 0; lane < warp_size; ++lane) {
    const int partner = (lane ^ warp.at<int32_t>(instruction.b.at)[lane]) & (warp_size - 1);
    warp.at<T>(instruction.out)[lane] = warp.at<T>(instruction.a.at)[partner];
  }
  return after(instruction);
}

const Instruction* vote_any(const Instruction& instruction, Warp& warp) {
  if (warp.active != ~Mask{0}) fail_shuffle(warp, instruction);
  const std::span votes(warp.at<uint8_t>(instruction.a.at), warp_size);
  std::fill_n(warp.at<uint8_t>(instruction.out), warp_size, std::ranges::contains(votes, 1) ? 1 : 0);
  return after(instruction);
}

template <class From>
Handler real_cast_handler(DType to) {
  switch (to) {
    case DType::Bool: return lanewise<From>([](From a) { return a != 0; });
    case DType::I8:
    case DType::U8: return lanewise<From>([](From a) { return convert_number<uint8_t>(a); });
    case DType::I16: return lanewise<From>([](From a) { return convert_number<int16_t>(a); });
    case DType::I32: return lanewise<From>([](From a) { return convert_number<int32_t>(a); });
    case DType::I64: return lanewise<From>([](From a) { return convert_number<int64_t>(a); });
    case DType::F32: return lanewise<From>([](From a) { return convert_number<float>(a); });
    default: return lanewise<From>([](From a) { return convert_number<double>(a); });
  }
}

template <class T, class Other>
Handler complex_cast_handler(DType to) {
  using Complex = std::complex<T>;
  if (to == DType::Bool) return lanewise<Complex>([](Complex a) { return a != T{0}; });
  if (is_complex(to)) return lanewise<Complex>([](Complex a) { return std::complex<Other>(a); });
  return lanewise<Complex>([](Complex a) { return a.real(); });
}

template <DType Type, class Bits>
Handler narrow_cast_handler(bool widens) {
  if (widens) return lanewise<Bits>([](Bits a) { return narrow_to_float(a, Type); });
  return lanewise<float>([](float a) { return static_cast<Bits>(float_to_narrow(a, Type)); });
}

}  // namespace

Handler primitive_handler(ir::Primitive primitive, DType type) {
  if (primitive == ir::Primitive::Select)
    return by_size(size_of(type), []<class T>() -> Handler { return &select_lanes<T>; });
  if (primitive == ir::Primitive::ShuffleXor)
    return by_size(size_of(type), []<class T>() -> Handler { return &shuffle_lanes<T>; });
  if (primitive == ir::Primitive::AnyLane) return &vote_any;
  Handler handler = nullptr;
  switch (type) {
    case DType::I32: handler = integer_handler<int32_t>(primitive); break;
    case DType::I64: handler = integer_handler<int64_t>(primitive); break;
    case DType::F32: handler = float_handler<float>(primitive); break;
    case DType::F64: handler = float_handler<double>(primitive); break;
    case DType::C64: handler = complex_handler<std::complex<float>>(primitive); break;
    case DType::C128: handler = complex_handler<std::complex<double>>(primitive); break;
    default: break;
  }
  ensure(handler != nullptr, "a primitive meets a type that it is not defined for");
  return handler;
}

DType next_cast_type(DType from, DType to) {
  if (is_narrow_float(from)) return DType::F32;
  if (is_complex(from)) return is_complex(to) || to == DType::Bool ? to : real_type(from);
  const DType wide = is_complex(to) ? real_type(to) : arithmetic_type(to);
  return from == wide ? to : wide;
}

Handler cast_handler(DType from, DType to) {
  const bool widens = is_narrow_float(from);
  switch (widens || !is_narrow_float(to) ? from : to) {
    case DType::Bool:
    case DType::U8: return real_cast_handler<uint8_t>(to);
    case DType::I8: return real_cast_handler<int8_t>(to);
    case DType::I16: return real_cast_handler<int16_t>(to);
    case DType::I32: return real_cast_handler<int32_t>(to);
    case DType::I64: return real_cast_handler<int64_t>(to);
    case DType::F8E4M3: return narrow_cast_handler<DType::F8E4M3, uint8_t>(widens);
    case DType::F8E5M2: return narrow_cast_handler<DType::F8E5M2, uint8_t>(widens);
    case DType::F16: return narrow_cast_handler<DType::F16, uint16_t>(widens);
    case DType::BF16:
      if (widens) return lanewise<uint16_t>([](uint16_t a) { return bf16_to_float(a); });
      return lanewise<float>([](float a) { return float_to_bf16(a); });
    case DType::F32:
      if (is_complex(to)) return lanewise<float>([](float a) { return std::complex<float>(a); });
      return real_cast_handler<float>(to);
    case DType::F64:
      if (is_complex(to)) return lanewise<double>([](double a) { return std::complex<double>(a); });
      return real_cast_handler<double>(to);
    case DType::C64: return complex_cast_handler<float, double>(to);
    case DType::C128: break;
  }
  return complex_cast_handler<double, float>(to);
}

const Instruction* spread_index(const Instruction& instruction, Warp& warp) {
  for (int lane = warp.begin; lane < warp.end; ++lane)
    warp.at<int64_t>(instruction.out)[lane] = warp.index(instruction.a, lane);
  return after(instruction);
}

}  // namespace fusescope::sim
