#pragma once
#include "lower/lower.h"
#include "viz/focus.h"
#include "viz/graph.h"

namespace fusescope::viz {

/// A card for each tensor, with its op, type and shape. With `lowered` (which may be null), also its
/// memory, and a cluster for each kernel that says why the one before it ended.
Graph fusion_graph(const Schedule& schedule, const Lowered* lowered, const Focus& focus = {});

}  // namespace fusescope::viz
