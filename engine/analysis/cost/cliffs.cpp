#include "analysis/cost/cliffs.h"

#include <algorithm>
#include <ranges>

#include "base/text.h"

namespace fusescope {
namespace {

constexpr double far_above = 8;
/// A launch and a few waits for memory take this long, however little there is to do.
constexpr double least_floor_us = 5;
constexpr size_t most_told = 3;

}  // namespace

std::vector<Diagnostic> find_cliffs(const TimeEstimate& estimate, std::span<const double> measured_us) {
  std::multimap<double, Diagnostic, std::greater<>> by_time;
  for (size_t k = 0; k < estimate.kernels.size(); ++k) {
    const KernelEstimate& kernel = estimate.kernels[k];
    const double time = measured_us.empty() ? kernel.time_us : measured_us[k];
    const double floor = std::max(kernel.floor_us, kernel.arithmetic_us);
    if (time <= far_above * std::max(floor, least_floor_us)) continue;
    by_time.emplace(
        time,
        Diagnostic{
            .severity = Severity::Note,
            .code = "far-above-floor",
            .message = cat('`', kernel.name, measured_us.empty() ? "` is estimated at " : "` takes ",
                           rough_time(time), ", where its bytes and arithmetic need ", rough_time(floor),
                           " on the ", estimate.card),
            .notes = {cat("by the estimate it is bound by ", words_for(kernel.bottleneck), ": ", kernel.why),
                      "`fusescope next` ranks the steps that would help"}});
  }
  return std::ranges::to<std::vector>(by_time | std::views::values | std::views::take(most_told));
}

}  // namespace fusescope
