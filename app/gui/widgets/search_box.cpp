#include "gui/widgets/search_box.h"

#include "gui/widgets/controls.h"

namespace fusescope::gui {

SearchBox::Event SearchBox::draw(Ui& ui, std::string_view name, size_t matches, float width, bool focus) {
  if (current >= matches) current = 0;
  if (focus) ImGui::SetKeyboardFocusHere();
  const std::string before = query;
  const bool entered = text_field(ui, name, "Find", query, width,
                                  ImGuiInputTextFlags_EnterReturnsTrue | ImGuiInputTextFlags_AutoSelectAll |
                                      ImGuiInputTextFlags_EscapeClearsAll);
  // ImGui lets go of a field at Enter.
  if (entered) ImGui::SetKeyboardFocusHere(-1);
  if (!query.empty()) {
    const std::string tally = matches == 0 ? "none" : cat(current + 1, '/', matches);
    const ImVec2 padding = ImGui::GetStyle().FramePadding;
    const ImVec2 max = ImGui::GetItemRectMax();
    const ImVec2 at(max.x - padding.x - text_extent(tally).x, ImGui::GetItemRectMin().y + padding.y);
    if (text_extent(query).x + text_extent(tally).x + 3 * padding.x < width) {
      paint_text(at, matches == 0 ? ui.look.bad : ui.look.quiet, tally);
    }
    ui.probe.area(cat(name, "/count"), at, max, tally);
  }
  if (query != before) {
    current = 0;
    return Event::Edited;
  }
  if (!entered || matches == 0) return Event::None;
  current = (current + (ImGui::GetIO().KeyShift ? matches - 1 : 1)) % matches;
  return Event::Moved;
}

}  // namespace fusescope::gui
