// The menus, and beside them the document, its sizes, the architecture and Run.
#include <algorithm>

#include "gui/actions.h"
#include "gui/panels/panels.h"
#include "gui/widgets/controls.h"
#include "gui/widgets/data_menu.h"

namespace fusescope::gui {
namespace {

void command_item(Ui& ui, Action action, std::string_view label = {}, bool enabled = true) {
  const CommandSpec& spec = spec_of(action);
  if (menu_item(ui, cat("menu/", spec.name), label.empty() ? spec.title : label, spec.shortcut,
                {.enabled = enabled}))
    invoke(ui, action);
}

void action_items(Ui& ui, std::initializer_list<std::string_view> names, bool enabled = true) {
  for (const std::string_view name : names) {
    const WindowAction& action = window_action(name);
    if (menu_item(ui, cat("menu/", name), action.title, action.shortcut, {.enabled = enabled}))
      action.run(ui);
  }
}

void draw_export_items(Ui& ui) {
  constexpr std::array<std::array<std::string_view, 3>, 11> exports = {
      {{"cuda", ".cu", "CUDA, with a launcher…"},
       {"cuda_main", ".cu", "CUDA, with a main that checks and times…"},
       {"torch", ".py", "A PyTorch module…"},
       {"nvfuser", ".py", "An nvFuser script…"},
       {"json", ".json", "The fusion with this schedule…"},
       {"loops", ".txt", "Loops…"},
       {"ptx", ".ptx", "PTX…"},
       {"sass", ".sass", "SASS…"},
       {"fusion", ".svg", "The fusion graph…"},
       {"domains", ".svg", "The domain graph…"},
       {"deps", ".svg", "The dependence graph…"}}};
  for (const auto& [what, extension, label] : exports) {
    if (menu_item(ui, cat("menu/export/", what), label, {},
                  {.enabled = !ui.snapshot.document.loops || what == "deps"}))
      ask_to_export(ui, what, extension);
  }
}

void draw_file_menu(Ui& ui) {
  command_item(ui, Action::New);
  action_items(ui, {"new_loops", "open"});
  if (begin_menu(ui, "menu/recent", "Open recent")) {
    const std::vector<std::string>& files = ui.snapshot.settings->recent_files;
    for (size_t i = 0; i < files.size(); ++i) {
      if (menu_item(ui, cat("menu/recent/", i + 1), files[i]))
        ui.submit(to_string(command(Action::Open, files[i])));
    }
    if (files.empty()) text("No files yet", ui.look.quiet);
    ImGui::EndMenu();
  }
  action_items(ui, {"gallery"});
  if (menu_item(ui, "menu/paste", spec_of(Action::Paste).title, "Ctrl+V")) invoke(ui, Action::Paste);
  command_item(ui, Action::Reload, {}, !ui.snapshot.document.path.empty());
  ImGui::Separator();
  command_item(ui, Action::Save);
  action_items(ui, {"save_as"});
  if (begin_menu(ui, "menu/export", "Export")) {
    draw_export_items(ui);
    ImGui::EndMenu();
  }
  ImGui::Separator();
  command_item(ui, Action::Quit);
}

void draw_edit_menu(Ui& ui) {
  command_item(ui, Action::Undo, {}, ui.snapshot.can_undo);
  command_item(ui, Action::Redo, {}, ui.snapshot.can_redo);
  ImGui::Separator();
  action_items(ui, {"add_size", "add_input", "add_op", "add_output"});
  ImGui::Separator();
  command_item(ui, Action::EditCuda, {}, !ui.snapshot.fusion->outputs.empty());
  ImGui::Separator();
  action_items(ui, {"find_code", "find_graph", "console", "palette"});
}

void draw_schedule_menu(Ui& ui) {
  const bool has_work = !ui.snapshot.fusion->outputs.empty();
  command_item(ui, Action::Auto, {}, has_work);
  if (menu_item(ui, "menu/finish", "Finish this schedule automatically", {}, {.enabled = has_work}))
    ui.submit("auto finish");
  if (menu_item(ui, "menu/exact", "Schedule automatically, with exact numerics", {}, {.enabled = has_work}))
    ui.submit("auto new exact");
  command_item(ui, Action::Tune, {}, has_work);
  ImGui::Separator();
  action_items(ui, {"step_menu"}, !ui.snapshot.analysis->tensors.empty());
  action_items(ui, {"edit_step"}, static_cast<bool>(ui.current_row().parent));
  action_items(ui, {"name_step"});
  if (menu_item(ui, "menu/compare", "Compare with the step before", {},
                {.enabled = static_cast<bool>(ui.current_row().parent)})) {
    ui.submit(to_string(command(Action::Compare, ui.current_row().parent.value)));
  }
  ImGui::Separator();
  action_items(ui, {"previous_step", "next_step", "first_step", "last_step"});
}

void draw_run_menu(Ui& ui) {
  command_item(ui, Action::Run);
  command_item(ui, Action::RunPath);
  command_item(ui, Action::Profile);
  command_item(ui, Action::Sweep, "Time over a range of one size…");
  command_item(ui, Action::SweepStep, "Time over a range of one step's factor…");
  command_item(ui, Action::Cancel, {}, std::ranges::contains(ui.snapshot.jobs, false, &JobInfo::background));
  ImGui::Separator();
  command_item(ui, Action::Runner, "Use a remote GPU…");
  command_item(ui, Action::AddRunner, "Give Tune one more GPU…", !ui.snapshot.gpu.runners.empty());
  ImGui::Separator();
  for (const Action action :
       {Action::Debug, Action::Next, Action::NextBarrier, Action::Continue, Action::EndDebug})
    command_item(ui, action);
  ImGui::Separator();
  command_item(ui, Action::Without, "What if: switch off a barrier or predicate…");
  command_item(ui, Action::Restore, {}, ui.snapshot.what_if != nullptr);
  ImGui::Separator();
  command_item(ui, Action::Numerics);
  if (begin_menu(ui, "menu/data", "Data for debugging")) {
    draw_data_items(ui);
    ImGui::EndMenu();
  }
}

void draw_window_menu(Ui& ui) {
  for (const Tab& tab : tab_table()) {
    const bool front = ui.shell.layout.tab_of(tab.pane) == tab.name;
    if (menu_item(ui, cat("menu/show_", tab.name), tab.title, tab.shortcut, {.selected = front}))
      ui.shell.layout.show(tab.name);
  }
  ImGui::Separator();
  command_item(ui, Action::SetTheme, ui.look.theme == Theme::Dark ? "Light theme" : "Dark theme");
  action_items(ui, {"zoom_in", "zoom_out", "reset_layout"});
}

void draw_help_menu(Ui& ui) {
  command_item(ui, Action::Help);
  action_items(ui, {"keys"});
}

/// Leaves out the sizes for which there is no room before `right`; Ops has them all.
void draw_document(Ui& ui, float right) {
  const DocumentInfo& document = ui.snapshot.document;
  const std::string title = cat(document.title, document.dirty ? " •" : "");
  ImGui::Dummy({ui.px(10), 0});
  {
    const UseFace face(ui.look, Face::Strong);
    const ImVec2 at = ImGui::GetCursorScreenPos();
    const float end = paint_text_within({at.x, at.y + ui.px(3)}, right, ui.look.text, title);
    ImGui::Dummy({end - at.x + ui.px(4), ImGui::GetFrameHeight()});
  }
  ui.probe.item("title", title, {.changed = document.dirty});
  item_tip(ui, cat(document.path.empty() ? "Not saved to a file yet" : document.path,
                   document.dirty ? "\nIt has unsaved changes." : "",
                   document.description.empty() ? "" : "\n", document.description));
  if (const auto& narrowed = ui.snapshot.narrowed;
      narrowed &&
      button(ui, "narrowed",
             cat("Kernel ", narrowed->kernel + 1, " of ", ui.snapshot.analysis->kernel_count(), "  ×"),
             {.on = true, .tip = "The panels show only this kernel. Click to see all again."}))
    ui.submit("kernel");
  for (const Size& size : ui.snapshot.fusion->sizes) {
    const std::string label = cat(size.name, ' ', size.value);
    if (ImGui::GetCursorScreenPos().x + button_width(label) > right) break;
    if (button(ui, cat("size/", size.name), label, {.tip = "Change this size"})) {
      ui.shell.prompt = {cat("Size ", size.name), "The schedule is replayed.", cat(size.value),
                         command(Action::Resize, size.name)};
    }
  }
}

void draw_target_choice(Ui& ui) {
  if (!begin_dropdown(ui, "arch", ui.snapshot.target.name, "The architecture to compile for")) return;
  if (menu_item(ui, "arch/auto", "That of the GPU")) ui.submit("arch auto");
  for (const Target& target : known_targets()) {
    if (menu_item(ui, cat("arch/", target.name), target.name, target.card,
                  {.selected = target.name == ui.snapshot.target.name})) {
      ui.submit(to_string(command(Action::Arch, target.name)));
    }
  }
  ImGui::EndPopup();
}

}  // namespace

void draw_menu_bar(Ui& ui) {
  if (!ImGui::BeginMenuBar()) return;
  struct Menu {
    std::string_view name;
    const char* title;
    void (*draw)(Ui&);
  };
  constexpr std::array<Menu, 6> menus = {{{"file", "File", draw_file_menu},
                                          {"edit", "Edit", draw_edit_menu},
                                          {"schedule", "Schedule", draw_schedule_menu},
                                          {"run", "Run", draw_run_menu},
                                          {"view", "View", draw_window_menu},
                                          {"help", "Help", draw_help_menu}}};
  // The bar is taller than its items, which each start from its top.
  const float top = ImGui::GetCursorPosY() + ui.px(5);
  ImGui::SetCursorPosY(top);
  ImGui::Dummy({0, 0});
  for (const Menu& menu : menus) {
    if (!begin_menu(ui, cat("bar/", menu.name), menu.title)) continue;
    menu.draw(ui);
    ImGui::EndMenu();
  }

  constexpr std::string_view run = "▶  Run";
  constexpr std::string_view commands = "Commands";
  const float tools = button_width(commands) + button_width(ui.snapshot.target.name + " ▾") +
                      button_width("Auto") + button_width("Tune") + button_width(run) + ui.px(30);
  const float tools_left = ImGui::GetWindowWidth() - tools;
  draw_document(ui, tools_left - ui.px(8));
  ImGui::SetCursorPosX(tools_left);
  if (button(ui, "commands", commands, {.tip = "Search every command, step, op and sample (Ctrl+P)"}))
    window_action("palette").run(ui);
  draw_target_choice(ui);
  if (button(ui, "auto", "Auto",
             {.enabled = !ui.snapshot.fusion->outputs.empty(),
              .tip = "Write the automatic schedule, as a new branch (F6)"}))
    ui.submit("auto");
  const bool has_gpu = ui.snapshot.gpu.state != GpuStatus::State::Absent;
  if (button(ui, "tune", "Tune",
             {.enabled = has_gpu && !ui.snapshot.fusion->outputs.empty(),
              .tip = has_gpu ? "Search for a faster schedule, from your steps or else Auto's (F7)"
                             : "Tune needs a GPU to measure times"})) {
    ui.shell.layout.show("tune");
    ui.submit("tune");
  }
  if (button(ui, "run", run,
             {.enabled = !ui.snapshot.fusion->outputs.empty(),
              .primary = true,
              .tip = has_gpu ? "Check this step on the GPU, and time it (F5)"
                             : "Check this step in the simulator (F5)"})) {
    ui.submit("run");
  }
  ImGui::EndMenuBar();
}

}  // namespace fusescope::gui
