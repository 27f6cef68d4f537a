// Conversions between f32 and the floats that are only stored, bit for bit as the GPU does them.
#pragma once
#include <bit>
#include <cstdint>

#include "base/dtype.h"

namespace fusescope {

inline float bf16_to_float(uint16_t bits) { return std::bit_cast<float>(uint32_t{bits} << 16); }

inline uint16_t float_to_bf16(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  if ((bits & 0x7fffffffU) > 0x7f800000U) return 0x7fff;
  return static_cast<uint16_t>((bits + 0x7fffU + ((bits >> 16) & 1U)) >> 16);
}

/// `type` is f16, bf16 or an fp8.
float narrow_to_float(uint16_t bits, DType type);
/// To nearest even. fp8 saturates to its largest finite value; the others overflow to infinity.
uint16_t float_to_narrow(float value, DType type);

inline float round_to_narrow(float value, DType type) {
  if (type == DType::BF16) return bf16_to_float(float_to_bf16(value));
  return narrow_to_float(float_to_narrow(value, type), type);
}

}  // namespace fusescope
