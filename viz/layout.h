#pragma once
#include "base/diagnostic.h"
#include "viz/drawing.h"
#include "viz/graph.h"

namespace fusescope::viz {

/// Places the cards with Graphviz's `dot`. Calls from several threads take turns.
Result<Drawing> lay_out(const Graph& graph);

}  // namespace fusescope::viz
