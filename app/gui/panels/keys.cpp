// The shortcuts, from the tables that define them, and what the mouse does.
#include "gui/actions.h"
#include "gui/panels/panels.h"
#include "gui/widgets/controls.h"

namespace fusescope::gui {

void draw_keys(Ui& ui) {
  if (take(ui.shell.keys)) ImGui::OpenPopup("keys");
  if (!begin_dialog(ui, "keys", "Keys and mouse", 820)) return;
  std::vector<std::pair<std::string_view, std::string_view>> rows = {
      {"Click", "Select it in every view"},
      {"Right-click", "Steps for an axis, tensor or line"},
      {"Drag a chip", "Reorder the axes"},
      {"Ctrl+click", "Compare a step with the current one"},
      {"Double-click", "Edit a step or op; enlarge a tab"},
      {"Drag, scroll", "Pan and zoom a graph"},
      {"Escape", "Close, or clear the selection"}};
  for (const CommandSpec& spec : command_table()) {
    if (!spec.shortcut.empty()) rows.emplace_back(spec.shortcut, spec.title);
  }
  for (const WindowAction& action : window_actions()) {
    if (!action.shortcut.empty()) rows.emplace_back(action.shortcut, action.title);
  }
  if (ImGui::BeginTable("rows", 4)) {
    for (const float weight : {1.0F, 2.6F, 1.0F, 2.6F})
      ImGui::TableSetupColumn("", ImGuiTableColumnFlags_WidthStretch, weight);
    const size_t half = (rows.size() + 1) / 2;
    for (size_t cell = 0; cell < rows.size(); ++cell) {
      const auto& [keys, title] = rows[cell / 2 + cell % 2 * half];
      ImGui::TableNextColumn();
      text(keys, ui.look.accent);
      ImGui::TableNextColumn();
      paragraph(ui, title, ui.look.text, cat("keys/", keys));
    }
    ImGui::EndTable();
  }
  dialog_buttons(ui, "keys", {}, false);
  ImGui::EndPopup();
}

}  // namespace fusescope::gui
