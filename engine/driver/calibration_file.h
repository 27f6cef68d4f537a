// A card's refitted constants, in the user's folder.
#pragma once
#include "target/target.h"

namespace fusescope {

/// Empty if the user has no such folder.
std::string calibration_path(const Target& target);
/// The target with its card's constants, if there are any.
Result<Target> with_calibration(Target target);
Result<void> save_calibration(const Target& target);

}  // namespace fusescope
