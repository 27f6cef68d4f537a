// A buffer's elements as a table of numbers.
#pragma once
#include "debug/stepping/state.h"
#include "gui/ui.h"

namespace fusescope::gui {

/// Scrolls within itself, and to the element that the statement touches when `follow` is set. That element is
/// outlined; a click on any watches it. Cells are named `NAME/ELEMENT`.
void draw_buffer_grid(Ui& ui, const std::string& name, const BufferValues& buffer, const DebugState& state,
                      bool shared, bool follow);

}  // namespace fusescope::gui
