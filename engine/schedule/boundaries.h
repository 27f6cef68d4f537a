// What a boundary's results make a stage wait for.
#pragma once
#include "schedule/nest.h"

namespace fusescope {

/// The later stages that read what boundaries make of one of this one's outputs. None may share its kernel.
std::vector<StageId> resumed_after(const Schedule& schedule, StageId stage);

}  // namespace fusescope
