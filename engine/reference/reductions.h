// Bounds on a reduction that is done in an unknown order. Private to the reference.
#pragma once
#include <vector>

#include "reference/bounds.h"

namespace fusescope::reference {

struct Terms {
  int64_t count = 0;
  bool worst_case = false;  ///< Allow a long sum all that rounding can do to it, however unlikely.
  /// They are a scan's, of which only neighbours are joined. So many as would be summed for each result
  /// alone may still be joined in any order. `count` plays no part.
  bool in_order = false;
};

/// How many roundings' worth of error a sum of so many terms gathers, if those errors are of random sign.
inline double random_roundings(double count) { return std::min(count, 256 + (3 * std::sqrt(count))); }

/// A sum of f32 or f64 terms.
///
/// Each addition errs by at most one rounding of the largest partial sum. Short sums are allowed the worst
/// case, n of those. For long ones that would hide a missing term, so they are allowed what errors of random
/// sign can reach, plus the ways in which errors line up: repeated terms, terms that a large one
/// swallows, and the drift that a serial sum of these very terms shows.
class RealSum {
 public:
  RealSum(DType type, Terms terms);

  void add(const Bounds& term);
  [[nodiscard]] Bounds total() const;
  /// How many roundings' worth of error a reduction of these terms may gather.
  [[nodiscard]] double roundings() const;
  /// The most that rounding may change the sum.
  [[nodiscard]] double rounding_error() const;

 private:
  [[nodiscard]] bool is_long_scan() const;
  [[nodiscard]] double largest_partial_sum() const;

  DType type_;
  bool worst_case_;
  bool in_order_;
  int64_t count_ = 0;  ///< Of the terms other than 0.
  long double sum_ = 0;
  double below_ = 0;  ///< How far the terms' bounds reach from their estimates, in all.
  double above_ = 0;
  double positive_ = 0;
  double negative_ = 0;
  double largest_term_ = 0;
  double least_prefix_ = 0;
  double greatest_prefix_ = 0;
  double first_ = 0;
  int64_t repeats_ = 0;  ///< Of the first term.
  double serial_ = 0;    ///< The sum in order, rounded at each step.
  double drift_ = 0;
  int lowest_bit_ = std::numeric_limits<int>::max();  ///< Every term is a multiple of 2 to this power.
  /// Sums of every 240th term, which bound the partial sums of strided orders. For long sums only.
  std::vector<double> strided_;
  size_t position_ = 0;
  Bounds special_ = exact_real(0);  ///< The sum of the terms that may not be finite.
};

/// A sum of any arithmetic type.
class Sum {
 public:
  Sum(DType type, Terms terms)
      : type_(type), real_(type, terms), imag_(type, is_complex(type) ? terms : Terms()) {}

  void add(const Bounds& term);
  [[nodiscard]] Bounds total() const;

 private:
  DType type_;
  RealSum real_;
  RealSum imag_;
  Bounds whole_ = exact_whole(0);
};

/// A product of floats or complex numbers.
class InexactProduct {
 public:
  explicit InexactProduct(DType type, Terms terms = {}) : type_(type), terms_(terms) {}

  void multiply(const Bounds& factor);
  [[nodiscard]] Bounds total() const;

 private:
  DType type_;
  Terms terms_;
  int64_t count_ = 0;
  int64_t rounded_ = 0;  ///< Factors other than 1 and -1,
  int64_t repeats_ = 0;  ///< and those of them that equal the one before.
  double previous_ = 0;
  std::complex<long double> center_ = 1;
  long double size_ = 1;      ///< Of the center.
  long double reach_ = 1;     ///< The largest magnitude that the factors' bounds allow.
  long double peak_ = 1;      ///< The largest magnitude of any partial product,
  long double run_ = 1;       ///< of a run of factors that ends with the last,
  long double run_peak_ = 1;  ///< and of any run.
  bool has_zero_ = false;
  bool has_nan_ = false;
};

/// The mean and the sum of squared deviations, by Welford's updates in any order.
class Moments {
 public:
  Moments(DType type, Terms terms) : type_(type), sum_(type, terms) {}

  void add(const Bounds& x) { merge(x, exact_real(0), 1); }
  void merge(const Bounds& mean, const Bounds& m2, int64_t count);

  [[nodiscard]] int64_t count() const { return count_; }
  [[nodiscard]] Bounds mean() const;
  [[nodiscard]] Bounds m2() const;

 private:
  [[nodiscard]] double mean_rounding_error() const;
  [[nodiscard]] Bounds around(long double center, double error) const;

  DType type_;
  RealSum sum_;
  int64_t count_ = 0;
  long double mean_ = 0;
  long double m2_ = 0;
  double serial_mean_ = 0;  ///< In order, rounded at each step.
  double serial_m2_ = 0;
  double drift_ = 0;
  double m2_drift_ = 0;
  double largest_ = 0;
  double doubt_ = 0;  ///< The sum of the elements' radii, and that of their squares.
  double squared_doubt_ = 0;
  double given_m2_ = 0;  ///< The magnitude of the m2s that were merged in, and their radii.
  double given_doubt_ = 0;
  bool finite_ = true;
  bool has_nan_ = false;
};

/// Bounds on `x / divisor`, or on the product with its rounded reciprocal.
Bounds scaled_down(const Bounds& x, double divisor, DType type);

}  // namespace fusescope::reference
