#include "gui/actions.h"

#include <imgui_internal.h>

#include <algorithm>

#include "base/text.h"
#include "formats/nvfuser/import.h"

namespace fusescope::gui {
namespace {

void scrub_by(Ui& ui, int steps) {
  const std::vector<NodeId>& timeline = ui.snapshot.timeline;
  const auto place = std::ranges::find(timeline, ui.snapshot.current) - timeline.begin();
  const auto last = static_cast<std::ptrdiff_t>(timeline.size()) - 1;
  ui.emit(command(Action::Goto, timeline[std::clamp<std::ptrdiff_t>(place + steps, 0, last)].value));
}

void zoom_by(Ui& ui, float change) {
  ui.shell.layout.zoom += change;
  ui.shell.layout.clamp();
}

// The selected tensor's steps; with none selected, those of the last tensor, which is an output.
void open_step_menu(Ui& ui) {
  const Selection& selection = ui.snapshot.selection;
  const std::vector<TensorRow>& rows = ui.snapshot.analysis->tensors;
  if (rows.empty()) return;
  const auto found = std::ranges::find(rows, selection.tensor, &TensorRow::tensor);
  const TensorRow& row = found == rows.end() ? rows.back() : *found;
  ui.shell.step_menu = step_menu_for(ui.snapshot, {.tensor = row.tensor, .axis = selection.axis});
}

std::string clipboard_text() {
  const char* const text = ImGui::GetClipboardText();
  return text != nullptr ? text : "";
}

void add_tab_actions(std::vector<WindowAction>& actions) {
  for (const Tab& tab : tab_table()) {
    actions.push_back({cat("show_", tab.name), cat("Show ", tab.title), tab.shortcut,
                       [&tab](Ui& ui) { ui.shell.layout.show(tab.name); }});
  }
}

std::vector<WindowAction> make_window_actions() {
  constexpr int all_the_way = 1 << 20;
  const auto reveal = [](Ui& ui, Pane pane) { ui.shell.layout.show(ui.shell.layout.tab_of(pane)); };
  std::vector<WindowAction> actions = {
      {"palette", "Command palette…", "Ctrl+P", [](Ui& ui) { ui.shell.palette = PaletteScope::Everything; }},
      {"add_op", "Add an op…", "Ctrl+I", [](Ui& ui) { ui.shell.palette = PaletteScope::Ops; }},
      {"add_input", "Add an input…", "",
       [](Ui& ui) {
         ui.shell.prompt = {"Add an input",
                            "input x f32[M, N], or a scalar: input scale f32 = 0.5",
                            "input ",
                            {Action::Define}};
       }},
      {"add_size", "Add a size…", "",
       [](Ui& ui) { ui.shell.prompt = {"Add a size", "size N = 4096", "size ", {Action::Define}}; }},
      {"add_output", "Add an output…", "",
       [](Ui& ui) { ui.shell.prompt = {"Add an output", "output y", "output ", {Action::Define}}; }},
      {"new_loops", "New .loops file", "", [](Ui& ui) { ui.submit("new untitled.loops"); }},
      {"open", "Open…", "Ctrl+O", [](Ui& ui) { invoke(ui, Action::Open); }},
      {"gallery", "Samples…", "Ctrl+G", [](Ui& ui) { ui.shell.gallery = true; }},
      {"save_as", "Save as…", "Ctrl+Shift+S", [](Ui& ui) { ask_where_to_save(ui, {Action::Save}); }},
      {"console", "Type in the console", "Ctrl+K",
       [](Ui& ui) {
         ui.shell.layout.show("console");
         ui.shell.focus_console = true;
       }},
      {"step_menu", "Steps for the selection…", "Ctrl+.", open_step_menu},
      {"edit_step", "Edit this step…", "Ctrl+E", [](Ui& ui) { ask_to_edit_step(ui, ui.current_row()); }},
      {"name_step", "Name this step…", "F2", [](Ui& ui) { ask_to_name_node(ui, ui.current_row()); }},
      {"previous_step", "Previous step", "Alt+Left", [](Ui& ui) { scrub_by(ui, -1); }},
      {"next_step", "Next step", "Alt+Right", [](Ui& ui) { scrub_by(ui, 1); }},
      {"first_step", "Go to the start", "Alt+Home", [](Ui& ui) { scrub_by(ui, -all_the_way); }},
      {"last_step", "Go to the last step", "Alt+End", [](Ui& ui) { scrub_by(ui, all_the_way); }},
      {"find_code", "Find in the code", "Ctrl+F",
       [reveal](Ui& ui) {
         reveal(ui, Pane::Code);
         ui.shell.find_in_code = true;
       }},
      {"find_graph", "Find in the graph", "Ctrl+Shift+F",
       [reveal](Ui& ui) {
         reveal(ui, Pane::Graphs);
         ui.shell.find_in_graph = true;
       }},
      {"fit_graph", "Fit the graph", "Alt+0", [](Ui& ui) { ui.shell.fit_graph = true; }},
      {"zoom_in", "Larger text", "Ctrl+=", [](Ui& ui) { zoom_by(ui, 0.1F); }},
      {"zoom_out", "Smaller text", "Ctrl+-", [](Ui& ui) { zoom_by(ui, -0.1F); }},
      {"reset_layout", "Reset the layout", "Ctrl+0", [](Ui& ui) { ui.shell.layout = {}; }},
      {"keys", "Keys and mouse…", "Ctrl+/", [](Ui& ui) { ui.shell.keys = true; }},
  };
  add_tab_actions(actions);
  return actions;
}

bool same_word(std::string_view a, std::string_view b) { return lower_case(a) == lower_case(b); }

}  // namespace

const std::vector<WindowAction>& window_actions() {
  static const std::vector<WindowAction> actions = make_window_actions();
  return actions;
}

const WindowAction& window_action(std::string_view name) {
  const auto found = std::ranges::find(window_actions(), name, &WindowAction::name);
  ensure(found != window_actions().end(), "a menu names an action of the table");
  return *found;
}

void invoke(Ui& ui, Action action) {
  const CommandSpec& spec = spec_of(action);
  if (action == Action::Open) {
    ui.shell.file = {"Open a fusion, an nvFuser script or a .loops file", "", {action}};
  } else if (action == Action::Paste) {
    ui.emit(command(action, clipboard_text()));
  } else if (action == Action::Sample) {
    ui.shell.gallery = true;
  } else if (action == Action::Save && ui.snapshot.document.path.empty()) {
    window_action("save_as").run(ui);
  } else if (action == Action::Runner) {
    const std::vector<std::string>& runners = ui.snapshot.gpu.runners;
    ui.shell.prompt = {"Choose the GPU",
                       "A command that reaches it, such as: ssh host. Leave it empty for this machine's.",
                       runners.empty() ? "" : runners.front(),
                       {action}};
  } else if (action == Action::Without || action == Action::Print) {
    ui.submit(cat(spec.name));
    ui.draft(action == Action::Without ? "without " : "");
  } else if (spec.needs_arguments()) {
    ui.draft(cat(spec.name, ' '));
  } else {
    if (action == Action::Help) ui.shell.layout.show("console");
    if (action == Action::EditCuda) ui.shell.layout.show("cuda");
    if (action == Action::Tune) ui.shell.layout.show("tune");
    if (action == Action::Numerics) ui.shell.layout.show("numerics");
    if (action == Action::Debug || action == Action::Next || action == Action::NextBarrier ||
        action == Action::Continue)
      show_debugger_tabs(ui);
    ui.emit({action});
  }
}

void ask_where_to_save(Ui& ui, Command then) {
  const DocumentInfo& document = ui.snapshot.document;
  const std::string name = document.path.empty() ? cat(document.title, document.loops ? "" : ".json")
                                                 : document.path.substr(document.path.rfind('/') + 1);
  ui.shell.file = {"Save as", name, std::move(then)};
}

void ask_to_export(Ui& ui, std::string_view what, std::string_view extension) {
  ui.shell.file = {cat("Export ", what), cat(ui.snapshot.document.title, extension),
                   command(Action::Export, what)};
}

void ask_to_edit_step(Ui& ui, const HistoryRow& row) {
  if (row.cuda) return ui.shell.layout.show("cuda");
  if (!row.parent) return;
  ui.shell.prompt = {"Edit the step", "The steps after it are replayed.", row.step,
                     command(Action::EditStep, row.id.value)};
}

void ask_to_name_node(Ui& ui, const HistoryRow& row) {
  ui.shell.prompt = {"Name the step", "Commands such as goto and compare take the name.", row.name,
                     command(Action::NameNode, row.id.value)};
}

void show_debugger_tabs(Ui& ui) {
  ui.shell.layout.show("cuda");
  ui.shell.layout.show("debugger");
}

void handle_shortcuts(Ui& ui) {
  if (!ImGui::GetCurrentContext()->OpenPopupStack.empty()) {
    const bool is_menu = ImGui::GetTopMostPopupModal() == nullptr;
    if (is_menu && ImGui::IsKeyPressed(ImGuiKey_Escape, false)) ImGui::ClosePopupToLevel(0, true);
    return;
  }
  const ImGuiIO& io = ImGui::GetIO();
  const bool editing = io.WantTextInput && !ui.shell.console_is_idle;
  if (!editing && ImGui::IsKeyPressed(ImGuiKey_Escape, false)) {
    if (ui.snapshot.comparison) {
      ui.emit({Action::Compare});
    } else if (ui.snapshot.selection.kind != Selection::Kind::None) {
      ui.select({});
    } else {
      ui.shell.layout.maximized.reset();
    }
  }
  bool any_key = false;
  for (int key = ImGuiKey_NamedKey_BEGIN; key < ImGuiKey_GamepadStart; ++key)
    any_key |= ImGui::IsKeyPressed(static_cast<ImGuiKey>(key));
  if (!any_key) return;

  const auto pressed = [&](std::string_view shortcut) {
    const std::optional<ImGuiKeyChord> chord = parse_chord(shortcut);
    return chord && (*chord & ImGuiMod_Mask_) == io.KeyMods &&
           ImGui::IsKeyPressed(static_cast<ImGuiKey>(*chord & ~ImGuiMod_Mask_), (*chord & ImGuiMod_Alt) != 0);
  };
  if (!editing && pressed("Ctrl+V") &&
      (nvfuser::is_script(clipboard_text(), "") || are_ops_and_steps(clipboard_text()))) {
    // The console would take it too.
    ImGui::SetKeyOwner(ImGuiKey_V, ImGui::GetID("paste"), ImGuiInputFlags_LockUntilRelease);
    return invoke(ui, Action::Paste);
  }
  for (const CommandSpec& spec : command_table()) {
    const bool is_the_fields = editing && (spec.action == Action::Undo || spec.action == Action::Redo);
    if (!is_the_fields && pressed(spec.shortcut)) return invoke(ui, spec.action);
  }
  for (const WindowAction& action : window_actions()) {
    if (pressed(action.shortcut)) return action.run(ui);
  }
}

std::optional<ImGuiKeyChord> parse_chord(std::string_view text) {
  constexpr std::array<std::pair<std::string_view, ImGuiKey>, 3> modifiers = {
      {{"Ctrl+", ImGuiMod_Ctrl}, {"Shift+", ImGuiMod_Shift}, {"Alt+", ImGuiMod_Alt}}};
  for (const auto& [prefix, modifier] : modifiers) {
    if (!same_word(text.substr(0, prefix.size()), prefix)) continue;
    return parse_chord(text.substr(prefix.size())).transform([&](ImGuiKeyChord rest) {
      return rest | modifier;
    });
  }
  constexpr std::array<std::pair<std::string_view, ImGuiKey>, 4> signs = {
      {{"/", ImGuiKey_Slash}, {".", ImGuiKey_Period}, {"=", ImGuiKey_Equal}, {"-", ImGuiKey_Minus}}};
  for (const auto& [sign, key] : signs) {
    if (text == sign) return key;
  }
  for (int key = ImGuiKey_NamedKey_BEGIN; key < ImGuiKey_GamepadStart; ++key) {
    const std::string_view name = ImGui::GetKeyName(static_cast<ImGuiKey>(key));
    if (same_word(text, name) || same_word(cat(text, "Arrow"), name)) return key;
  }
  return std::nullopt;
}

}  // namespace fusescope::gui
