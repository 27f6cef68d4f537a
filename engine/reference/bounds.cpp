#include "reference/bounds.h"

#include <algorithm>

#include "fusion/fusion.h"
#include "tensor/narrow_float.h"

namespace fusescope::reference {
namespace {

Bounds whole_to_real(const Bounds& x, DType to) {
  const auto once = [to](int64_t whole) {
    return to == DType::F64 ? static_cast<double>(whole) : round_to(static_cast<float>(whole), to);
  };
  return {.value = once(x.integer), .low = once(x.least), .high = once(x.most)};
}

Bounds whole_to_whole(const Bounds& x, DType to) {
  if (to == DType::Bool)
    return truth(x.integer != 0, x.least <= 0 && x.most >= 0, x.least != 0 || x.most != 0);
  if (x.least == x.most) return exact_whole(wrap_to(x.least, to));
  const auto [least, most] = integer_limits(to);
  return x.least >= least && x.most <= most ? x : any_whole(wrap_to(x.integer, to), to);
}

Bounds real_to_whole(const Bounds& x, DType to) {
  if (to == DType::Bool) return truth(x.value != 0, has_zero(x), x.maybe_nan || x.low != 0 || x.high != 0);
  if (only_nan(x)) return exact_whole(0);
  const std::pair limits = integer_limits(to == DType::I64 ? to : DType::I32);
  const auto cut = [&](double real) { return std::clamp(as_integer(real), limits.first, limits.second); };
  const Bounds whole = {.integer = cut(x.value), .least = cut(x.low), .most = cut(x.high)};
  return whole_to_whole(x.maybe_nan ? hull(whole, exact_whole(0), DType::I64) : whole, to);
}

Bounds real_part(const Bounds& z) {
  if (std::isinf(z.radius)) return any_real(z.value);
  return with_either_zero({.value = z.value, .low = z.value - z.radius, .high = z.value + z.radius});
}

Bounds from_complex(const Bounds& z, DType to) {
  if (to == DType::C128) return z;
  const double magnitude = std::abs(center_of(z));
  if (to == DType::Bool)
    return truth(magnitude != 0, !(magnitude > z.radius), magnitude != 0 || z.radius != 0);
  if (to != DType::C64) return is_whole(to) ? real_to_whole(real_part(z), to) : rounded(real_part(z), to);
  const Precision precision = precision_of(to);
  const double rounding = 4 * precision.unit * (magnitude + z.radius) + precision.smallest;
  return disc({round_to(z.value, DType::F32), round_to(z.imag, DType::F32)},
              z.radius == 0 ? 0 : z.radius + rounding);
}

int64_t bits_of(double x, DType type) {
  if (type == DType::F64) return std::bit_cast<int64_t>(x);
  if (type == DType::F32) return std::bit_cast<int32_t>(static_cast<float>(x));
  return float_to_narrow(static_cast<float>(x), type);
}

double from_bits(int64_t bits, DType type) {
  if (type == DType::F64) return std::bit_cast<double>(bits);
  if (type == DType::F32) return std::bit_cast<float>(static_cast<int32_t>(bits));
  return narrow_to_float(static_cast<uint16_t>(size_of(type) == 1 ? bits & 0xff : bits), type);
}

}  // namespace

Bounds any_whole(int64_t estimate, DType type) {
  const auto [least, most] = integer_limits(type);
  return {.integer = estimate, .least = least, .most = most};
}

Bounds disc(std::complex<double> center, double radius) {
  const bool known = std::isfinite(center.real()) && std::isfinite(center.imag()) && radius >= 0;
  return {.value = center.real(), .imag = center.imag(), .radius = known ? radius : infinity};
}

Bounds with_either_zero(Bounds x) {
  if (x.low == 0) x.low = -0.0;
  if (x.high == 0) x.high = 0.0;
  return x;
}

Bounds hull(const Bounds& first, const Bounds& second, DType type) {
  if (is_complex(type)) {
    const double reach = std::abs(center_of(first) - center_of(second)) + second.radius;
    return disc(center_of(first), reach <= first.radius ? first.radius : std::max(reach, first.radius));
  }
  Bounds both = first;
  both.is_listed = false;
  if (first.identity != second.identity) both.identity = 0;
  both.least = std::min(first.least, second.least);
  both.most = std::max(first.most, second.most);
  both.maybe_nan |= second.maybe_nan;
  if (!only_nan(second)) {
    allow(both, second.low);
    allow(both, second.high);
  }
  return both;
}

Bounds anything_like(const Bounds& x, DType type) {
  if (is_complex(type)) return disc(center_of(x), infinity);
  return is_whole(type) ? any_whole(x.integer, type) : any_real(x.value);
}

double round_to(double x, DType type) {
  if (type == DType::F64) return x;
  const auto single = static_cast<float>(x);
  return type == DType::F32 ? single : round_to_narrow(single, type);
}

int64_t wrap_to(int64_t x, DType type) {
  switch (type) {
    case DType::Bool: return x != 0 ? 1 : 0;
    case DType::I8: return static_cast<int8_t>(x);
    case DType::U8: return static_cast<uint8_t>(x);
    case DType::I16: return static_cast<int16_t>(x);
    case DType::I32: return static_cast<int32_t>(x);
    default: return x;
  }
}

Bounds rounded(Bounds x, DType type) {
  x.value = round_to(x.value, type);
  if (only_nan(x)) return x;
  x.low = round_to(x.low, type);
  x.high = round_to(x.high, type);
  return x;
}

Bounds convert(const Bounds& x, DType from, DType to) {
  if (from == to || (is_narrow_float(from) && to == DType::F32)) return x;
  if (is_complex(from)) return from_complex(x, to);
  if (is_whole(to)) return is_whole(from) ? whole_to_whole(x, to) : real_to_whole(x, to);
  Bounds real = is_whole(from) ? whole_to_real(x, real_type(to)) : rounded(x, real_type(to));
  if (size_of(to) <= size_of(from)) real.identity = 0;
  if (!is_complex(to)) return real;
  return disc(real.value,
              is_finite(real) ? std::max(real.high - real.value, real.value - real.low) : infinity);
}

Bounds reinterpret(const Bounds& x, DType from, DType to) {
  if (from == to) return x;
  const int64_t bits = is_whole(from) ? x.integer : bits_of(x.value, from);
  const Bounds estimate = is_whole(to) ? exact_whole(wrap_to(bits, to)) : exact_real(from_bits(bits, to));
  if (is_whole(from)) return x.least == x.most ? estimate : anything_like(estimate, to);
  // Bounds do not keep the bits of a NaN, and the conversion to fp8 that finds the bits saturates infinity.
  if (x.maybe_nan || has_both_signs(x) || (size_of(from) == 1 && !is_finite(x)))
    return anything_like(estimate, to);
  if (is_point(x)) return estimate;
  if (!is_whole(to)) return anything_like(estimate, to);
  return hull(hull(estimate, exact_whole(wrap_to(bits_of(x.low, from), to)), to),
              exact_whole(wrap_to(bits_of(x.high, from), to)), to);
}

Bounds of_number(const Number& number, DType type) {
  if (const double* real = std::get_if<double>(&number)) return convert(exact_real(*real), DType::F64, type);
  return convert(exact_whole(as_integer(number)), DType::I64, type);
}

Bounds of_element(const HostTensor& tensor, int64_t offset) {
  if (is_whole(tensor.dtype)) return exact_whole(tensor.integer(offset));
  if (is_complex(tensor.dtype)) return disc({tensor.real(offset), tensor.imag(offset)}, 0);
  return exact_real(tensor.real(offset));
}

void store(const Bounds& x, HostTensor& tensor, int64_t offset) {
  tensor.set(offset, is_whole(tensor.dtype) ? Number(x.integer) : Number(x.value), x.imag);
}

}  // namespace fusescope::reference
