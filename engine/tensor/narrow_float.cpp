#include "tensor/narrow_float.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace fusescope {
namespace {

struct Format {
  int mantissa_bits;
  int bias;
  uint16_t sign;
  uint16_t largest;   ///< The bits of the largest finite value.
  uint16_t infinity;  ///< 0 where there is none.
  bool saturates;
};

constexpr Format format_of(DType type) {
  if (type == DType::F8E4M3) return {3, 7, 0x80, 0x7e, 0, true};
  if (type == DType::F8E5M2) return {2, 15, 0x80, 0x7b, 0x7c, true};
  return {10, 15, 0x8000, 0x7bff, 0x7c00, false};
}

float power_of_two(int exponent) { return std::bit_cast<float>(static_cast<uint32_t>(exponent + 127) << 23); }

}  // namespace

float narrow_to_float(uint16_t bits, DType type) {
  if (type == DType::BF16) return bf16_to_float(bits);
  const Format format = format_of(type);
  const int magnitude = bits & (format.sign - 1);
  const int exponent = std::max(magnitude >> format.mantissa_bits, 1);
  const int significand = magnitude - ((exponent - 1) << format.mantissa_bits);
  float value = static_cast<float>(significand) * power_of_two(exponent - format.bias - format.mantissa_bits);
  if (magnitude > format.largest) {
    if (magnitude != format.infinity) return std::numeric_limits<float>::quiet_NaN();
    value = std::numeric_limits<float>::infinity();
  }
  return (bits & format.sign) != 0 ? -value : value;
}

uint16_t float_to_narrow(float value, DType type) {
  if (type == DType::BF16) return float_to_bf16(value);
  const Format format = format_of(type);
  if (std::isnan(value)) return format.sign - 1;
  const float magnitude = std::min(std::abs(value), 0x1p20F);
  const int exponent =
      std::max(static_cast<int>(std::bit_cast<uint32_t>(magnitude) >> 23) - 127, 1 - format.bias);
  // Adding 2^23 rounds to an integer, halves to even. A significand that rounds up carries into the exponent.
  const float significand = (magnitude * power_of_two(format.mantissa_bits - exponent) + 0x1p23F) - 0x1p23F;
  int bits = static_cast<int>(significand) + ((exponent + format.bias - 1) << format.mantissa_bits);
  if (bits > format.largest) bits = format.saturates ? format.largest : format.infinity;
  return static_cast<uint16_t>(std::signbit(value) ? bits | format.sign : bits);
}

}  // namespace fusescope
