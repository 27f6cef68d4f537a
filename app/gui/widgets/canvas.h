// A drawing that can be panned and zoomed.
#pragma once
#include "gui/platform/surface.h"
#include "gui/ui.h"
#include "viz/drawing.h"

namespace fusescope::gui {

class Canvas {
 public:
  /// How the view follows a drawing that changes.
  enum class Framing : uint8_t {
    Top,     ///< Its whole width, from the top.
    Change,  ///< Its whole width, at the height of what the last step changed.
    Whole,
    Manual,
  };
  Framing framing = Framing::Top;

  /// Takes the rest of the window, but for `below`, as the last item, and follows the mouse on it.
  void begin(Ui& ui, std::string_view name, const viz::Drawing& drawing, float below);
  /// The same for a picture that was made for its size, and is neither zoomed nor panned.
  void begin_page(Ui& ui, std::string_view name, const viz::Drawing& drawing, std::string_view text);
  void paint(const Ui& ui, const viz::Drawing& drawing) const;
  void paint_curve(const Look& look, const viz::Curve& curve) const;
  void end() const { ImGui::PopClipRect(); }

  /// Moves the view, if it must, so that `rect` can be read.
  void reveal(const Ui& ui, const viz::Rect& rect);

  [[nodiscard]] ImVec2 to_screen(viz::Point point) const;
  [[nodiscard]] viz::Point from_screen(ImVec2 point) const;
  [[nodiscard]] Region to_screen(const viz::Rect& rect) const;
  [[nodiscard]] bool shows_part_of(const viz::Rect& rect) const;
  [[nodiscard]] float zoom() const { return zoom_; }

 private:
  void frame(const Ui& ui, const viz::Drawing& drawing);
  void follow_mouse(const Ui& ui);
  void paint_box(const Look& look, const viz::Box& box) const;

  Region view_;
  viz::Point centre_;
  float zoom_ = 1;  ///< Pixels for each unit of the drawing.
};

}  // namespace fusescope::gui
