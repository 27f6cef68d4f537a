// What a frame showed, by stable names. Scripts find widgets and check text through it.
#pragma once
#include <imgui.h>

#include <string>
#include <string_view>
#include <vector>

namespace fusescope::gui {

struct WidgetState {
  bool enabled = true;
  bool selected = false;  ///< The current tab or row, a ticked box, or lit by the selection.
  bool changed = false;   ///< Marked as changed by the last step, or as a search's match.
  bool faulty = false;    ///< Marked by a refusal or a problem.
};

struct SeenWidget {
  std::string name;
  std::string text;
  ImVec2 min;  ///< The whole of it, visible or not.
  ImVec2 max;
  ImGuiID window = 0;
  bool visible = false;  ///< Its centre line is inside the clip rectangle.
  ImVec2 point;          ///< The middle of its visible part.
  WidgetState state;
};

/// Records nothing until it is enabled, so a window without a script pays one branch a widget.
class Probe {
 public:
  void enable() { enabled_ = true; }
  [[nodiscard]] bool enabled() const { return enabled_; }
  void begin_frame() { widgets_.clear(); }

  /// Names the last ImGui item.
  void item(std::string_view name, std::string_view text = {}, WidgetState state = {});
  /// Names something that we drew ourselves.
  void area(std::string_view name, ImVec2 min, ImVec2 max, std::string_view text = {},
            WidgetState state = {});

  [[nodiscard]] const std::vector<SeenWidget>& widgets() const { return widgets_; }

 private:
  bool enabled_ = false;
  std::vector<SeenWidget> widgets_;
};

}  // namespace fusescope::gui
