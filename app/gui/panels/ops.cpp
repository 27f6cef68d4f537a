// The fusion as lines of text, to add to and edit.
#include <algorithm>

#include "fusion/text.h"
#include "gui/actions.h"
#include "gui/panels/panels.h"
#include "gui/widgets/controls.h"
#include "gui/widgets/rows.h"
#include "gui/widgets/syntax.h"

namespace fusescope::gui {
namespace {

void ask_to_redefine(Ui& ui, size_t row) {
  ui.shell.prompt = {"Edit the line",
                     "The schedule is replayed. Steps that no longer apply are marked, not dropped.",
                     (*ui.snapshot.outline)[row].line, command(Action::Redefine, row + 1)};
}

void draw_line_menu(Ui& ui, size_t position) {
  const OutlineRow& row = (*ui.snapshot.outline)[position];
  const Fusion& fusion = *ui.snapshot.fusion;
  if (menu_item(ui, "line/edit", "Edit…", "Double click")) ask_to_redefine(ui, position);
  // The sizes are the outline's first rows.
  if (row.kind == OutlineRow::Kind::Size && menu_item(ui, "line/rename", "Rename…"))
    ui.draft(cat("rename ", name_text(fusion.sizes[position].name), ' '));
  if (row.tensor && row.tensor.index() < fusion.tensors.size()) {
    const std::string name = name_text(fusion.tensors[row.tensor].name);
    if (menu_item(ui, "line/rename", "Rename…")) ui.draft(cat("rename ", name, ' '));
    const bool could_be_output = row.kind == OutlineRow::Kind::Op && fusion.output_of(row.tensor) == nullptr;
    if (menu_item(ui, "line/output", "Make it an output", {}, {.enabled = could_be_output}))
      ui.submit(cat("output ", name));
  }
  if (menu_item(ui, "line/delete", "Delete")) ui.submit(to_string(command(Action::Undefine, position + 1)));
}

class OpsPanel final : public Panel {
 public:
  void draw(Ui& ui) override {
    bool first = true;
    for (const std::string_view kind : {"size", "input", "op", "output"}) {
      const std::string label = cat("+ ", kind);
      if (!take(first)) same_line_if_fits(button_width(label));
      const WindowAction& action = window_action(cat("add_", kind));
      if (button(ui, cat("ops/add_", kind), label, {.tip = action.shortcut})) action.run(ui);
    }
    const Outline& outline = *ui.snapshot.outline;
    if (outline.empty()) {
      return empty_state(
          ui, "ops/empty", "An empty fusion",
          "Add a size, an input, ops and an output with the buttons above, or type lines such as "
          "`input x f32[8, 64]` and `y = exp(x)` in the console.");
    }
    begin_scrolling("rows");
    {
      const UseFace face(ui.look, Face::Code);
      const EvenRows rows(ui, outline.size(), ui.px(20));
      if (highlight_.changed(ui.snapshot.highlight) && ui.snapshot.selection.tensor) {
        const auto lit = std::ranges::find(outline, ui.snapshot.selection.tensor, &OutlineRow::tensor);
        if (lit != outline.end()) rows.reveal(lit - outline.begin());
      }
      rows.for_each([&](size_t i, bool) { draw_row(ui, i); });
    }
    if (take(open_menu_)) ImGui::OpenPopup("line");
    if (ImGui::BeginPopup("line")) {
      if (menu_row_ < outline.size()) draw_line_menu(ui, menu_row_);
      ImGui::EndPopup();
    }
    ImGui::EndChild();
  }

 private:
  void draw_row(Ui& ui, size_t position) {
    const OutlineRow& row = (*ui.snapshot.outline)[position];
    const WidgetState state{.selected = row.tensor && ui.snapshot.highlight->has(row.tensor)};
    if (row_button(ui, cat("ops/", position + 1), row.line, ui.px(20), state) && row.tensor) {
      ui.select(Selection::of({.tensor = row.tensor}));
    }
    if (ImGui::IsItemHovered() && ImGui::IsMouseDoubleClicked(ImGuiMouseButton_Left))
      ask_to_redefine(ui, position);
    if (item_right_clicked()) {
      menu_row_ = position;
      open_menu_ = true;
    }
    const ImVec2 at(ImGui::GetItemRectMin().x + ui.px(4), ImGui::GetItemRectMin().y + ui.px(2));
    const float right = ImGui::GetItemRectMax().x;
    if (at.x + text_extent(row.line).x <= right) {
      paint_code(ui.look, at, CodeKind::Loops, row.line);
    } else {
      paint_text_within(at, right, ui.look.text, row.line);
    }
    item_tip(ui, cat(row.line, "\nDouble-click to edit. Right-click for more."));
  }

  Watch<Highlight> highlight_;
  size_t menu_row_ = 0;
  bool open_menu_ = false;
};

}  // namespace

std::unique_ptr<Panel> make_ops_panel() { return std::make_unique<OpsPanel>(); }

}  // namespace fusescope::gui
