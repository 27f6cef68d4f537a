#include "reference/reductions.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "reference/elementwise.h"

namespace fusescope::reference {
namespace {

constexpr int64_t long_sum = 4096;
constexpr size_t stride_classes = 240;

int lowest_set_bit(double x) {
  const auto bits = std::bit_cast<uint64_t>(x);
  return static_cast<int>(bits >> 52 & 0x7ff) - 1075 + std::countr_zero(bits | uint64_t{1} << 52);
}

double radius_of(const Bounds& x) { return std::max(x.high - x.value, x.value - x.low); }

}  // namespace

RealSum::RealSum(DType type, Terms terms)
    : type_(real_type(type)),
      worst_case_(terms.worst_case),
      in_order_(terms.in_order),
      strided_(terms.count > long_sum && !worst_case_ && !in_order_ ? stride_classes : 0) {}

void RealSum::add(const Bounds& term) {
  if (++position_ >= strided_.size()) position_ = 0;
  if (!is_finite(term)) {
    special_ = compute(OpKind::Add, special_, term, DType::F64);
    return;
  }
  if (term.low == 0 && term.high == 0) return;
  const double x = term.value;
  if (count_++ == 0) first_ = x;
  repeats_ += x == first_ ? 1 : 0;
  sum_ += x;
  below_ += x - term.low;
  above_ += term.high - x;
  positive_ += std::max(term.high, 0.0);
  negative_ -= std::min(term.low, 0.0);
  largest_term_ = std::max(largest_term_, std::abs(x));
  lowest_bit_ = std::min(lowest_bit_, lowest_set_bit(x));
  serial_ = type_ == DType::F64 ? serial_ + x : static_cast<float>(serial_ + x);
  drift_ = std::max(drift_, std::abs(static_cast<double>(serial_ - sum_)));
  least_prefix_ = std::min(least_prefix_, serial_);
  greatest_prefix_ = std::max(greatest_prefix_, serial_);
  if (!strided_.empty()) strided_[position_] += x;
}

bool RealSum::is_long_scan() const { return in_order_ && !worst_case_ && count_ > long_sum; }

double RealSum::largest_partial_sum() const {
  const double one_sign = std::max(positive_, negative_);
  if (is_long_scan())
    return std::min(one_sign, greatest_prefix_ - least_prefix_ + (2 * drift_) + below_ + above_);
  if (strided_.empty()) return one_sign;
  double likely = 2 * (std::max(greatest_prefix_, -least_prefix_) + largest_term_) + below_ + above_;
  for (const double sum : strided_) likely += std::abs(sum);
  return std::min(one_sign, likely);
}

double RealSum::roundings() const {
  const auto n = static_cast<double>(count_);
  // Where runs cancel, their sums are small without any term standing out.
  const bool stands_out = !is_long_scan() || largest_term_ * n > 64 * (positive_ + negative_);
  if (worst_case_ || (stands_out && 64 * largest_term_ > largest_partial_sum())) return n;
  const double own = type_ == DType::F64 ? n / 2048 : 0;  // Our own sum has only 11 bits more.
  return std::min(n, random_roundings(n) + static_cast<double>(repeats_) + own);
}

double RealSum::rounding_error() const {
  const double unit = precision_of(type_).unit;
  const double one_sign = std::max(positive_, negative_);
  if (count_ <= 1 || (below_ + above_ == 0 && std::ldexp(one_sign * unit, -lowest_bit_) < 1)) return 0;
  const double worst = static_cast<double>(count_) * unit * one_sign;
  double largest = largest_partial_sum();
  // A rounding errs by half an ulp, which is the same from one power of 2 to the next.
  if (is_long_scan()) largest = std::exp2(std::logb(largest * (1 + roundings() * unit)));
  // Partial sums grow by their own errors, hence the last factor.
  return std::min(worst, roundings() * unit * largest + 4 * drift_) * (1 + roundings() * unit);
}

Bounds RealSum::total() const {
  const double error = rounding_error();
  Bounds finite = {.value = static_cast<double>(sum_),
                   .low = static_cast<double>(sum_ - below_ - error),
                   .high = static_cast<double>(sum_ + above_ + error)};
  if (!(std::max(positive_, negative_) + error < precision_of(type_).largest))
    finite = any_real(finite.value);
  // Such a term may be finite after all, and its rounding is not counted above.
  if (!only_nan(special_) && special_.low != special_.high) finite = any_real(finite.value);
  if (std::isfinite(special_.low) && special_.low != 0) finite = any_real(finite.value);
  return with_either_zero(rounded(compute(OpKind::Add, finite, special_, DType::F64), type_));
}

void Sum::add(const Bounds& term) {
  if (is_whole(type_)) {
    whole_ = compute_whole(OpKind::Add, whole_, term, type_);
  } else if (is_complex(type_)) {
    real_.add(compute_complex(OpKind::Real, term, {}, DType::C128));
    imag_.add(compute_complex(OpKind::Imag, term, {}, DType::C128));
  } else {
    real_.add(term);
  }
}

Bounds Sum::total() const {
  if (is_whole(type_)) return whole_;
  const Bounds real = real_.total();
  if (!is_complex(type_)) return real;
  const Bounds imag = imag_.total();
  return disc({real.value, imag.value},
              is_finite(real) && is_finite(imag) ? std::hypot(radius_of(real), radius_of(imag)) : infinity);
}

void InexactProduct::multiply(const Bounds& factor) {
  const Bounds z = is_complex(type_) ? factor : convert(factor, type_, DType::C128);
  has_nan_ |= !is_complex(type_) && only_nan(factor);
  ++count_;
  if (is_complex(type_)) {
    center_ *= std::complex<long double>(z.value, z.imag);
  } else {
    center_ = center_.real() * z.value;
  }
  const long double size = std::abs(center_of(z));
  has_zero_ |= size + z.radius == 0;
  size_ *= size;
  reach_ *= size + z.radius;
  if (!(size + z.radius <= 1)) peak_ *= size + z.radius;
  run_ = std::max(run_ * (size + z.radius), 1.0L);
  if (!(run_ <= run_peak_) && !std::isnan(run_peak_)) run_peak_ = run_;
  if (z.radius == 0 && z.imag == 0 && size == 1) return;
  ++rounded_;
  repeats_ += std::exchange(previous_, z.value) == z.value ? 1 : 0;
}

Bounds InexactProduct::total() const {
  if (has_nan_) return exact_real(not_a_number);
  const Precision precision = precision_of(type_);
  const auto n = static_cast<double>(count_);
  const bool is_long_scan = terms_.in_order && !terms_.worst_case && count_ > long_sum;
  const long double peak = is_long_scan ? run_peak_ : peak_;
  auto roundings = static_cast<double>(rounded_);
  if (is_long_scan)
    roundings = std::min(roundings, random_roundings(roundings) + static_cast<double>(repeats_));
  const long double relative = std::expm1((is_complex(type_) ? 8 : 2) * roundings * precision.unit);
  const long double underflow = 4 * n * precision.unit * precision.smallest * peak;
  const auto radius = static_cast<double>(reach_ - size_ + relative * reach_ + underflow);
  const bool overflows = !(peak * (1 + relative) < precision.largest / 4);
  // Nothing underflows after a factor of 0.
  const Bounds z = disc(std::complex<double>(center_), overflows ? infinity : has_zero_ ? 0 : radius);
  return is_complex(type_) ? z : convert(z, DType::C128, type_);
}

void Moments::merge(const Bounds& mean, const Bounds& m2, int64_t count) {
  if (count == 0) return;
  count_ += count;
  has_nan_ |= only_nan(mean);
  finite_ &= is_finite(mean) && is_finite(m2) && count > 0;
  const auto weight = static_cast<double>(count);
  const long double share = weight / static_cast<long double>(count_);
  const long double delta = mean.value - mean_;
  mean_ += delta * share;
  const long double growth = m2.value + delta * delta * share * static_cast<long double>(count_ - count);
  m2_ += growth;
  if (!finite_) return;
  sum_.add(exact_real(mean.value * weight));
  serial_mean_ = round_to(serial_mean_ + (mean.value - serial_mean_) * static_cast<double>(share), type_);
  drift_ = std::max(drift_, std::abs(static_cast<double>(serial_mean_ - mean_)));
  serial_m2_ = round_to(serial_m2_ + static_cast<double>(growth), type_);
  m2_drift_ = std::max(m2_drift_, std::abs(static_cast<double>(serial_m2_ - m2_)));
  largest_ = std::max(largest_, largest_magnitude(mean));
  doubt_ += weight * radius_of(mean);
  squared_doubt_ += weight * radius_of(mean) * radius_of(mean);
  given_m2_ += std::abs(m2.value);
  given_doubt_ += radius_of(m2);
}

// An update's error fades as later elements join, so in all the mean errs as a sum does, divided by the
// count. Unlike a sum it is never exact, and each level of merging rounds a few times more.
double Moments::mean_rounding_error() const {
  const Precision precision = precision_of(type_);
  const auto n = static_cast<double>(count_);
  const double typical =
      std::abs(static_cast<double>(mean_)) + std::sqrt(std::abs(static_cast<double>(m2_)) / n);
  const double updates = std::min(n, sum_.roundings() + 256) * typical / 2;
  return precision.unit * (updates + 16 * largest_ + n * precision.smallest) + 4 * drift_;
}

Bounds Moments::around(long double center, double error) const {
  if (has_nan_) return exact_real(not_a_number);
  const auto value = static_cast<double>(center);
  const double square_limit = precision_of(type_).largest / (8 * static_cast<double>(count_ + 1));
  if (!finite_ || !(largest_ * largest_ + given_m2_ < square_limit)) return rounded(any_real(value), type_);
  return with_either_zero(rounded({.value = value, .low = value - error, .high = value + error}, type_));
}

Bounds Moments::mean() const {
  if (count_ == 0) return with_either_zero(exact_real(0));
  return around(mean_, mean_rounding_error() + doubt_ / static_cast<double>(count_));
}

Bounds Moments::m2() const {
  if (count_ == 0) return with_either_zero(exact_real(0));
  const Precision precision = precision_of(type_);
  const auto n = static_cast<double>(count_);
  const double size = std::abs(static_cast<double>(m2_)) + 2 * given_m2_;
  // Deviations that are off by e in all, in the Euclidean norm, change m2 by at most e (2 sqrt(m2) + e).
  const double off = std::sqrt(squared_doubt_) + std::sqrt(n) * mean_rounding_error();
  const double rounding =
      (std::min(n, sum_.roundings() + 256) + 16) * (size + off * off) + 8 * n * precision.smallest;
  Bounds result = around(
      m2_, off * (2 * std::sqrt(size) + off) + precision.unit * rounding + 4 * m2_drift_ + given_doubt_);
  if (given_m2_ + given_doubt_ == 0 && result.low < 0) result.low = -0.0;
  return result;
}

Bounds scaled_down(const Bounds& x, double divisor, DType type) {
  const Bounds by = of_number(divisor, type);
  const Bounds quotient = compute(OpKind::Div, x, by, type);
  if (divisor == 0) return quotient;
  return hull(quotient, compute(OpKind::Mul, x, compute(OpKind::Reciprocal, by, {}, type), type), type);
}

}  // namespace fusescope::reference
