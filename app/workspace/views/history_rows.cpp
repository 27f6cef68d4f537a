#include "workspace/views/history_rows.h"

#include "analysis/cost/estimate.h"
#include "base/text.h"

namespace fusescope {

std::string duration_text(double microseconds) {
  const auto three_digits = [](double value) {
    return fixed(value, value < 9.995 ? 2 : value < 99.95 ? 1 : 0);
  };
  if (microseconds < 999.5) return three_digits(microseconds) + " µs";
  if (microseconds < 999.5e3) return three_digits(microseconds / 1e3) + " ms";
  return three_digits(microseconds / 1e6) + " s";
}

std::string estimated_duration_text(double microseconds) {
  const double rounded = two_digits(microseconds);
  const auto spell = [](double value, const char* unit) {
    return cat("≈", fixed(value, value < 9.95 ? 1 : 0), unit);
  };
  if (rounded < 995) return spell(rounded, " µs");
  return rounded < 995e3 ? spell(rounded / 1e3, " ms") : spell(rounded / 1e6, " s");
}

std::string estimate_text(const TimeEstimate& estimate) {
  return cat("Estimated for the ", estimate.card,
             ", not measured: ", estimated_duration_text(estimate.time_us), ", bound by ",
             words_for(estimate.bottleneck), ": ", estimate.why, '.');
}

std::string sizes_text(const SizeValues& sizes) {
  return join(sizes, ", ", [](const auto& size) { return cat(size.first, " ", size.second); });
}

}  // namespace fusescope
