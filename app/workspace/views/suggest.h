#pragma once
#include "workspace/snapshot.h"

namespace fusescope {

/// The usual steps for one loop axis of a tensor, or for the whole tensor if `position` is -1. Each is
/// tried, so that those that would be refused come with their reason.
Suggestions suggest_steps(const Schedule& schedule, const Target& target, TensorId tensor, int position);

}  // namespace fusescope
