// A fragment's lanes, or a tile's swizzle, as a grid.
#pragma once
#include "analysis/explain/layout_pictures.h"
#include "gui/ui.h"

namespace fusescope::gui {

/// In the rest of the window. Hovering over a cell lights all that have its owner.
void draw_layout_picture(Ui& ui, const LayoutPicture& picture);

}  // namespace fusescope::gui
