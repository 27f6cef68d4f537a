// A user's eyes and hands: finds widgets in the last frame, and feeds ImGui the events of a mouse and keys.
#pragma once
#include <string>
#include <vector>

#include "gui/window.h"

namespace fusescope::gui {

struct WidgetQuery {
  std::string name;  ///< `*` stands for any letters.
  std::string text;  ///< What its text contains.
};

class Robot {
 public:
  explicit Robot(Window& window) : window_(window) {}

  /// Those whose whole text matches come first.
  [[nodiscard]] std::vector<SeenWidget> find_all(const WidgetQuery& query) const;
  /// Says what the window has instead.
  [[nodiscard]] Diagnostic not_found(const WidgetQuery& query) const;

  /// Scrolls to the widget if need be, and moves the pointer onto it. Fails if something covers it.
  Result<SeenWidget> point_at(const WidgetQuery& query);
  void move_to(ImVec2 point);
  void set_button(ImGuiMouseButton button, bool down);
  void set_modifiers(ImGuiKeyChord modifiers);
  void press(ImGuiKeyChord chord);
  /// Draws frames for as long as a tooltip takes to appear and a double click to lapse.
  void pause();

 private:
  Window& window_;
};

std::unexpected<Diagnostic> unmet(std::string message);

}  // namespace fusescope::gui
