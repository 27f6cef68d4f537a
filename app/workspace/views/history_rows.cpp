#include "workspace/views/history_rows.h"

#include "analysis/cost/estimate.h"
#include "base/text.h"

namespace fusescope {

std::string estimate_text(const TimeEstimate& estimate) {
  return cat("Estimated for the ", estimate.card,
             ", not measured: ", estimated_duration_text(estimate.time_us), ", bound by ",
             words_for(estimate.bottleneck), ": ", estimate.why, '.');
}

std::string sizes_text(const SizeValues& sizes) {
  return join(sizes, ", ", [](const auto& size) { return cat(size.first, " ", size.second); });
}

}  // namespace fusescope
