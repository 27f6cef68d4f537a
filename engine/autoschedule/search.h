// Weighs Auto's alternatives by the estimate.
#pragma once
#include "autoschedule/draft.h"

namespace fusescope::autoschedule {

/// Changes the choices of `first` where the estimate promises a clear gain, and notes what was weighed.
AutoSchedule search(const Schedule& begun, const Target& target, const AutoOptions& options, Draft first);

}  // namespace fusescope::autoschedule
