// Making bounds, and changing their type. Private to the reference.
//
// The ends of a float's bounds are always values of its type. Rounding is monotonic, so an op that is
// rounded correctly keeps exact operands exact, and only what may legally differ gets a width.
#pragma once
#include <cmath>
#include <complex>
#include <limits>

#include "base/dtype.h"
#include "reference/reference_bounds.h"
#include "tensor/host_tensor.h"

namespace fusescope::reference {

inline constexpr double infinity = std::numeric_limits<double>::infinity();
inline constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();

/// Of the type in which arithmetic is done: f32 or f64.
struct Precision {
  double unit;      ///< The largest relative error of one rounding.
  double smallest;  ///< The smallest normal number.
  double largest;
};

constexpr Precision precision_of(DType type) {
  if (real_type(type) == DType::F64) return {0x1p-53, 0x1p-1022, std::numeric_limits<double>::max()};
  return {0x1p-24, 0x1p-126, std::numeric_limits<float>::max()};
}

/// Less than, with -0 below +0.
inline bool below(double a, double b) { return a < b || (a == b && std::signbit(a) && !std::signbit(b)); }
inline bool only_nan(const Bounds& x) { return x.low > x.high; }
inline bool is_finite(const Bounds& x) {
  return !x.maybe_nan && std::isfinite(x.low) && std::isfinite(x.high);
}
inline bool is_point(const Bounds& x) { return x.low == x.high && !below(x.low, x.high); }
inline bool has_zero(const Bounds& x) { return x.low <= 0 && x.high >= 0; }
inline bool has_both_signs(const Bounds& x) { return std::signbit(x.low) && !std::signbit(x.high); }
inline double largest_magnitude(const Bounds& x) { return std::max(std::abs(x.low), std::abs(x.high)); }

/// It is 0, but for the subnormals that a library function is allowed around that.
inline bool is_nearly_zero(const Bounds& x, DType type) {
  return x.value == 0 && !x.maybe_nan && x.high - x.low < precision_of(type).smallest;
}

/// Widens a float's bounds to allow `x`, which may be NaN.
inline void allow(Bounds& bounds, double x) {
  bounds.maybe_nan |= std::isnan(x);
  if (below(x, bounds.low)) bounds.low = x;
  if (below(bounds.high, x)) bounds.high = x;
}

inline Bounds exact_real(double x) {
  if (std::isnan(x)) return {.value = x, .low = infinity, .high = -infinity, .maybe_nan = true};
  return {.value = x, .low = x, .high = x};
}
inline Bounds any_real(double estimate) {
  return {.value = estimate, .low = -infinity, .high = infinity, .maybe_nan = true};
}
inline Bounds exact_whole(int64_t x) { return {.integer = x, .least = x, .most = x}; }
inline Bounds truth(bool estimate, bool maybe_false, bool maybe_true) {
  return {.integer = estimate, .least = maybe_false ? 0 : 1, .most = maybe_true ? 1 : 0};
}
Bounds any_whole(int64_t estimate, DType type);
/// Anything at all if the center or the radius is not finite.
Bounds disc(std::complex<double> center, double radius);
inline std::complex<double> center_of(const Bounds& z) { return {z.value, z.imag}; }

/// For results whose zero may have either sign.
Bounds with_either_zero(Bounds x);
/// All that either allows, with the estimate of the first.
Bounds hull(const Bounds& first, const Bounds& second, DType type);
/// Any value of the type, with the same estimate.
Bounds anything_like(const Bounds& x, DType type);

double round_to(double x, DType type);
/// The low bits, or for bool whether any is set.
int64_t wrap_to(int64_t x, DType type);
/// Rounds a float's ends and estimate.
Bounds rounded(Bounds x, DType type);

Bounds convert(const Bounds& x, DType from, DType to);
Bounds reinterpret(const Bounds& x, DType from, DType to);
Bounds of_number(const Number& number, DType type);
Bounds of_element(const HostTensor& tensor, int64_t offset);
/// Stores the estimate.
void store(const Bounds& x, HostTensor& tensor, int64_t offset);

}  // namespace fusescope::reference
