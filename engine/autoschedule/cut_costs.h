// The numbers in Auto's notes.
#pragma once
#include "autoschedule/auto_schedule.h"

namespace fusescope::autoschedule {

/// Says at each cut what it costs, and at each decision what the runner-up would.
void note_costs(AutoSchedule& written, const Target& target);

}  // namespace fusescope::autoschedule
