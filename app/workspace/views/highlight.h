#pragma once
#include <span>

#include "workspace/snapshot.h"

namespace fusescope {

/// What belongs to the snapshot's selection. `schedules` has the one before any step, then the one after
/// each of `Analysis::step_nodes`.
Highlight highlight_of(const Snapshot& snapshot, std::span<const Schedule* const> schedules);

}  // namespace fusescope
