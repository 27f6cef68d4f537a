// What the rest of the automatic scheduler must know about scatters and writes to slices.
#pragma once
#include <set>

#include "autoschedule/step_writer.h"

namespace fusescope::autoschedule {

/// The indices and sources that are computed from their update's base. Folded, they would force a copy of it.
std::set<StageId> operands_from_bases(const Schedule& schedule);

/// False if one is an update, and the other makes or reads its base, or reads its result.
bool may_share_kernel(const Schedule& schedule, StageId a, StageId b);

/// Gives `atomic` to the sums of floats that would take several kernels without it, once all have their
/// loops.
void add_atomically(StepWriter& writer);

/// Lets each result look at the few places of a scatter whose base would be stored only for it.
void look_through_short_scatters(StepWriter& writer);

}  // namespace fusescope::autoschedule
