#include "reference/inexact_ops.h"

#include <algorithm>

#include "reference/elementwise.h"

namespace fusescope::reference {
namespace {

Bounds widened(Bounds x, DType type, double ulps, double absolute = 0) {
  if (only_nan(x)) return x;
  const Precision precision = precision_of(type);
  const auto reach = [&](double end) {
    const double relative = 2 * ulps * precision.unit * std::max(std::abs(end), precision.smallest);
    return std::isinf(end) ? 0 : std::max(relative, absolute);
  };
  // No instruction changes a sign, unless its error is an absolute one.
  const bool keeps_sign = absolute == 0;
  x.low = keeps_sign && !std::signbit(x.low) ? std::max(x.low - reach(x.low), 0.0) : x.low - reach(x.low);
  x.high =
      keeps_sign && std::signbit(x.high) ? std::min(x.high + reach(x.high), -0.0) : x.high + reach(x.high);
  return rounded(x, type);
}

}  // namespace

Bounds approximately(OpKind kind, bool by_exp, std::span<const Bounds> operands) {
  constexpr DType type = DType::F32;
  const Bounds exact = compute(kind, operands, DType::F64);
  // Past this, an exponential is 0 or infinite.
  constexpr double largest_exponent = 128;
  const double growth =
      only_nan(operands[0]) ? 0 : 2 * std::min(largest_magnitude(operands[0]), largest_exponent);
  switch (kind) {
    case OpKind::Exp:
    case OpKind::Sigmoid: {
      Bounds result = widened(exact, type, (kind == OpKind::Exp ? 4 : 8) + growth);
      if (result.low < precision_of(type).smallest) result.low = 0;
      return result;
    }
    case OpKind::Log: return widened(exact, type, 4, 0x1p-21);
    case OpKind::Tanh: return by_exp ? widened(exact, type, 4, 0x1p-21) : widened(exact, type, 0x1p13);
    default: return widened(exact, type, 4);
  }
}

Bounds summed_on_tensor_cores(Bounds total, double magnitude, int64_t count, DType operands) {
  if (only_nan(total) || !std::isfinite(magnitude)) return total;
  const Precision precision = precision_of(DType::F32);
  const double eights = std::ceil(static_cast<double>(count) / 8);
  const double reach = magnitude * (4 * eights * precision.unit + (operands == DType::F32 ? 0x1p-9 : 0)) +
                       static_cast<double>(count) * precision.smallest;
  total.low -= reach;
  total.high += reach;
  return rounded(total, DType::F32);
}

Bounds summed_online(const Bounds& total, DType type) { return widened(total, type, 64); }

}  // namespace fusescope::reference
