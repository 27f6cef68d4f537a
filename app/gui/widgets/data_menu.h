#pragma once
#include "gui/ui.h"

namespace fusescope::gui {

/// For each tensor input, a menu item that reads it from a .npy file, or goes back to generated data.
void draw_data_items(Ui& ui);
/// Gives a dropped .npy file to the input of its name, or to the only one; else leaves the user a line to
/// finish.
void load_dropped_data(Ui& ui, const std::string& path);

}  // namespace fusescope::gui
