#pragma once
#include "viz/drawing.h"
#include "viz/graph.h"

namespace fusescope::viz {

/// One card, with its top left corner at (0, 0).
Drawing draw_card(const Card& card);

}  // namespace fusescope::viz
