// What menus, shortcuts and the palette do: the workspace's commands, and the window's own actions.
#pragma once
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "gui/ui.h"

namespace fusescope::gui {

/// Something that changes only the window, or that asks for a command's arguments.
struct WindowAction {
  std::string name;
  std::string title;
  std::string_view shortcut;
  std::function<void(Ui&)> run;
};

const std::vector<WindowAction>& window_actions();
/// The name must be in the table.
const WindowAction& window_action(std::string_view name);

/// Runs a command that was given no arguments, first asking for them if it needs any.
void invoke(Ui& ui, Action action);
/// `then` gets the path as its last argument.
void ask_where_to_save(Ui& ui, Command then);
void ask_to_export(Ui& ui, std::string_view what, std::string_view extension);
void ask_to_edit_step(Ui& ui, const HistoryRow& row);
void ask_to_name_node(Ui& ui, const HistoryRow& row);

/// The Debugger, and the CUDA beside it.
void show_debugger_tabs(Ui& ui);

void handle_shortcuts(Ui& ui);

/// `Ctrl+Shift+Z`, `Ctrl+/`, `F5`, `enter`, in any case.
std::optional<ImGuiKeyChord> parse_chord(std::string_view text);

}  // namespace fusescope::gui
