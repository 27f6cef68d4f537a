// A heat map with its scale. A click traces an element; a drag or the wheel zooms.
#pragma once
#include <optional>

#include "gui/ui.h"
#include "workspace/views/numerics_view.h"

namespace fusescope::gui {

class HeatView {
 public:
  /// `view` has a heat map. Takes the window's width.
  void draw(Ui& ui, const NumericsView& view, float height);

 private:
  struct CellPlace {
    int64_t row = 0;
    int64_t column = 0;

    bool operator==(const CellPlace&) const = default;
  };
  void respond(Ui& ui, const NumericsView& view, ImVec2 corner, ImVec2 cell);

  std::optional<CellPlace> pressed_;
};

}  // namespace fusescope::gui
