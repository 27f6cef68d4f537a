// What `run --profile` prints.
#pragma once
#include <nlohmann/json_fwd.hpp>

#include "driver/profile.h"

namespace fusescope::cli {

/// Each kernel's counters, then the CUDA lines where warps spend most time, each with its SASS.
std::string profile_text(const Profile& profile);
nlohmann::ordered_json profile_json(const Profile& profile);

}  // namespace fusescope::cli
