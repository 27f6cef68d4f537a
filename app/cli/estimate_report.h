// What `run` and `estimate` print of the estimate.
#pragma once
#include <nlohmann/json_fwd.hpp>

#include "analysis/cost/estimate.h"
#include "fusion/fusion.h"

namespace fusescope::cli {

/// `sizes` are those that were asked for, which a run in the simulator may have reduced.
std::string estimate_text(const TimeEstimate& estimate, const std::vector<Size>& sizes);
/// The floor of the whole, and of each of several kernels, with the estimate as a multiple of it.
std::string floor_text(const TimeEstimate& estimate);
nlohmann::ordered_json estimate_json(const TimeEstimate& estimate, const std::vector<Size>& sizes);

}  // namespace fusescope::cli
