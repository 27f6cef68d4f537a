// One request of a warp: its lanes above, and below the sectors or the wavefronts that serve them.
#pragma once
#include "gui/ui.h"

namespace fusescope::gui {

/// Draws the view's request from the cursor down, as wide as the window. It takes less than `height` if the
/// request is small. Lanes are `access/lane/N`, and sectors or wavefronts `access/transaction/N`, from 1.
void draw_request_picture(Ui& ui, const AccessView& view, float height);

}  // namespace fusescope::gui
