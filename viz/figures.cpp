#include "viz/figures.h"

#include "analysis/cost/estimate.h"
#include "base/text.h"

namespace fusescope {

static std::string three_digits(double value) {
  return fixed(value, value < 9.995 ? 2 : value < 99.95 ? 1 : 0);
}

std::string duration_text(double microseconds) {
  if (microseconds < 999.5) return three_digits(microseconds) + " µs";
  if (microseconds < 999.5e3) return three_digits(microseconds / 1e3) + " ms";
  return three_digits(microseconds / 1e6) + " s";
}

std::string estimated_duration_text(double microseconds) {
  const double rounded = two_digits(microseconds);
  const auto spell = [](double value, const char* unit) {
    return cat("≈", fixed(value, value < 0.995 && value > 0 ? 2 : value < 9.95 ? 1 : 0), unit);
  };
  if (rounded < 995) return spell(rounded, " µs");
  return rounded < 995e3 ? spell(rounded / 1e3, " ms") : spell(rounded / 1e6, " s");
}

std::string percent_text(double part) { return cat(fixed(100 * part, part > 0 && part < 0.01 ? 1 : 0), '%'); }

std::string flops_text(double flops_per_second) {
  return flops_per_second < 1e12 ? three_digits(flops_per_second / 1e9) + " GFLOP/s"
                                 : three_digits(flops_per_second / 1e12) + " TFLOP/s";
}

}  // namespace fusescope
