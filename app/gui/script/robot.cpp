#include "gui/script/robot.h"

#include <imgui_internal.h>

#include <algorithm>

namespace fusescope::gui {
namespace {

// Not fnmatch: names hold users' text, in which brackets are common.
bool name_matches(std::string_view pattern, std::string_view name) {
  const size_t star = pattern.find('*');
  if (star == std::string_view::npos) return pattern == name;
  if (!name.starts_with(pattern.substr(0, star))) return false;
  for (size_t rest = star; rest <= name.size(); ++rest) {
    if (name_matches(pattern.substr(star + 1), name.substr(rest))) return true;
  }
  return false;
}

}  // namespace

std::unexpected<Diagnostic> unmet(std::string message) {
  return std::unexpected(
      Diagnostic{.severity = Severity::Fault, .code = "expectation-failed", .message = std::move(message)});
}

std::vector<SeenWidget> Robot::find_all(const WidgetQuery& query) const {
  std::vector<SeenWidget> found;
  for (const SeenWidget& widget : window_.probe().widgets()) {
    if (name_matches(query.name, widget.name) && widget.text.contains(query.text)) found.push_back(widget);
  }
  std::ranges::stable_partition(
      found, [&](const SeenWidget& widget) { return query.text.empty() || widget.text == query.text; });
  return found;
}

Diagnostic Robot::not_found(const WidgetQuery& query) const {
  const std::vector<SeenWidget> named = find_all({query.name});
  if (named.empty()) {
    std::vector<std::string> names;
    for (const SeenWidget& widget : window_.probe().widgets()) names.push_back(widget.name);
    return unmet(cat("the window shows no `", query.name, "`", did_you_mean(query.name, names))).error();
  }
  Diagnostic failure = unmet(cat("no `", query.name, "` says \"", query.text, "\"")).error();
  constexpr size_t most_notes = 12;
  for (size_t i = named.size() - std::min(named.size(), most_notes); i < named.size(); ++i) {
    failure.notes.push_back(cat(named[i].name, " says \"", named[i].text, "\""));
  }
  return failure;
}

Result<SeenWidget> Robot::point_at(const WidgetQuery& query) {
  std::vector<SeenWidget> found = find_all(query);
  if (!found.empty() && !found.front().visible) {
    const SeenWidget& hidden = found.front();
    ImGui::ScrollToRect(ImGui::FindWindowByID(hidden.window), {hidden.min, {hidden.min.x + 1, hidden.max.y}},
                        ImGuiScrollFlags_AlwaysCenterY | ImGuiScrollFlags_NoScrollParent);
    window_.frame();
    window_.frame();
    found = find_all(query);
  }
  if (found.empty()) return std::unexpected(not_found(query));
  const SeenWidget& widget = found.front();
  if (!widget.visible) return unmet(cat("`", widget.name, "` is out of view"));
  move_to(widget.point);
  const ImGuiWindow* under = ImGui::GetCurrentContext()->HoveredWindow;
  const ImGuiWindow* own = ImGui::FindWindowByID(widget.window);
  if (under == nullptr || under->RootWindow != own->RootWindow) {
    return unmet(cat("`", widget.name, "` is behind a menu or a dialog"));
  }
  return widget;
}

void Robot::move_to(ImVec2 point) {
  ImGui::GetIO().AddMousePosEvent(point.x, point.y);
  window_.frame();
  window_.frame();
}

void Robot::set_button(ImGuiMouseButton button, bool down) {
  ImGui::GetIO().AddMouseButtonEvent(button, down);
  window_.frame();
}

void Robot::set_modifiers(ImGuiKeyChord modifiers) {
  for (const ImGuiKey modifier : {ImGuiMod_Ctrl, ImGuiMod_Shift, ImGuiMod_Alt}) {
    ImGui::GetIO().AddKeyEvent(modifier, (modifiers & modifier) != 0);
  }
}

void Robot::press(ImGuiKeyChord chord) {
  const auto key = static_cast<ImGuiKey>(chord & ~ImGuiMod_Mask_);
  for (const bool down : {true, false}) {
    set_modifiers(down ? chord : 0);
    ImGui::GetIO().AddKeyEvent(key, down);
    window_.frame();
  }
}

void Robot::pause() {
  const double until = ImGui::GetTime() + ImGui::GetIO().MouseDoubleClickTime;
  while (ImGui::GetTime() <= until) window_.frame();
}

}  // namespace fusescope::gui
