// Draws the six panes, with their tabs and the dividers between them.
#pragma once
#include <memory>
#include <vector>

#include "gui/platform/surface.h"
#include "gui/ui.h"

namespace fusescope::gui {

class Panes {
 public:
  Panes();
  /// Fills the window from the cursor down, but for `below`, and leaves the cursor there.
  void draw(Ui& ui, float below);

 private:
  void draw_pane(Ui& ui, Pane pane, Region region);

  std::vector<std::unique_ptr<Panel>> panels_;  ///< As `tab_table`.
  std::unique_ptr<Panel> comparison_;
};

}  // namespace fusescope::gui
