#include "gui/widgets/probe.h"

#include <imgui_internal.h>

namespace fusescope::gui {

void Probe::item(std::string_view name, std::string_view text, WidgetState state) {
  if (!enabled_) return;
  if ((ImGui::GetItemFlags() & ImGuiItemFlags_Disabled) != 0) state.enabled = false;
  area(name, ImGui::GetItemRectMin(), ImGui::GetItemRectMax(), text, state);
}

void Probe::area(std::string_view name, ImVec2 min, ImVec2 max, std::string_view text, WidgetState state) {
  if (!enabled_) return;
  const ImGuiWindow* window = ImGui::GetCurrentWindowRead();
  ImRect shown(min, max);
  shown.ClipWithFull(window->ClipRect);
  widgets_.push_back({.name = std::string(name),
                      .text = std::string(text),
                      .min = min,
                      .max = max,
                      .window = window->ID,
                      .visible = shown.GetWidth() >= 1 && shown.GetHeight() >= 1,
                      .point = shown.GetCenter(),
                      .state = state});
}

}  // namespace fusescope::gui
