// The history tree, with what is known of each node.
#include <algorithm>

#include "gui/actions.h"
#include "gui/panels/panels.h"
#include "gui/widgets/controls.h"
#include "gui/widgets/history_folds.h"
#include "gui/widgets/messages.h"
#include "gui/widgets/rows.h"

namespace fusescope::gui {
namespace {

struct FactColumn {
  std::string_view title;
  std::string_view tip;
  std::string (*spell)(const HistoryRow&) = nullptr;
};

constexpr std::array<FactColumn, 4> fact_columns = {{
    {"time",
     "The median on the GPU: * on another card, ↓ at reduced sizes, in brackets from before a change. "
     "≈ is an estimate, and was not measured",
     time_text},
    {"regs", "Registers a thread; ! marks spills",
     [](const HistoryRow& row) {
       const std::optional<Resources>& used = row.facts->resources;
       return used ? cat(used->registers, used->spill_bytes > 0 ? "!" : "") : "";
     }},
    {"shared", "Shared memory a block",
     [](const HistoryRow& row) {
       return row.facts->resources ? byte_count(row.facts->resources->shared_bytes) : "";
     }},
    {"occ", "Occupancy: resident threads over the most that a multiprocessor holds",
     [](const HistoryRow& row) {
       return row.facts->resources ? percent_text(row.facts->resources->occupancy) : "";
     }},
}};

void draw_scrubber(Ui& ui) {
  const Snapshot& snapshot = ui.snapshot;
  if (button(ui, "history/undo", "Undo", {.enabled = snapshot.can_undo, .tip = "Ctrl+Z"}))
    ui.emit({Action::Undo});
  ImGui::SameLine(0, ui.px(2));
  if (button(ui, "history/redo", "Redo", {.enabled = snapshot.can_redo, .tip = "Ctrl+Shift+Z"}))
    ui.emit({Action::Redo});
  ImGui::SameLine();
  const int last = static_cast<int>(snapshot.timeline.size()) - 1;
  const int place = ui.current_row().depth;
  const int last_number = snapshot.timeline.back().value;
  const std::string label = cat(snapshot.current.value, " / ", last_number);
  const float width = std::max(ui.px(30), ImGui::GetContentRegionAvail().x -
                                              text_extent(cat(last_number, " / ", last_number)).x - ui.px(8));
  ImGui::InvisibleButton("scrub", {width, ImGui::GetFrameHeight()});
  ui.probe.item("history/scrub", label);
  const float radius = ui.px(6);
  const float left = ImGui::GetItemRectMin().x + radius;
  const float length = width - 2 * radius;
  const float y = (ImGui::GetItemRectMin().y + ImGui::GetItemRectMax().y) / 2;
  const float knob = left + length * static_cast<float>(place) / static_cast<float>(std::max(1, last));
  ImDrawList* list = ImGui::GetWindowDrawList();
  list->AddLine({left, y}, {left + length, y}, ui.look.border, ui.px(3));
  list->AddLine({left, y}, {knob, y}, ui.look.accent, ui.px(3));
  list->AddCircleFilled({knob, y}, radius, ui.look.accent);
  if (ImGui::IsItemActive()) {
    const float part = std::clamp((ImGui::GetMousePos().x - left) / length, 0.0F, 1.0F);
    const NodeId wanted = snapshot.timeline[std::lround(part * static_cast<float>(last))];
    if (wanted != snapshot.current) ui.emit(command(Action::Goto, wanted.value));
  }
  item_tip(ui, "Scrub through the steps (Alt+Left, Alt+Right)");
  ImGui::SameLine();
  text(label, ui.look.quiet);
}

void draw_node_menu(Ui& ui, const HistoryRow& row) {
  const auto run = [&](Action action) { ui.submit(to_string(command(action, row.id.value))); };
  const WidgetState is_step{.enabled = static_cast<bool>(row.parent)};
  if (menu_item(ui, "node/run", "Run")) run(Action::Run);
  if (menu_item(ui, "node/compare", "Compare with the current step", "Ctrl+click",
                {.enabled = row.id != ui.snapshot.current})) {
    run(Action::Compare);
  }
  if (menu_item(ui, "node/sweep", "Sweep its factor", {}, {.enabled = row.on_path && row.has_factor})) {
    ui.shell.layout.show("sweep");
    run(Action::SweepStep);
  }
  ImGui::Separator();
  if (menu_item(ui, "node/name", "Name…")) ask_to_name_node(ui, row);
  if (menu_item(ui, "node/note", "Write a note…")) {
    ui.shell.prompt = {"Note on the step", "It is saved in the file.", row.note,
                       command(Action::NoteNode, row.id.value)};
  }
  if (menu_item(ui, "node/copy", "Copy the step", {}, is_step)) ImGui::SetClipboardText(row.step.c_str());
  ImGui::Separator();
  if (menu_item(ui, "node/edit", "Edit, and replay the rest…", "Double click", is_step))
    ask_to_edit_step(ui, row);
  if (menu_item(ui, "node/delete", "Delete, and replay the rest", {}, is_step)) run(Action::DeleteStep);
  if (menu_item(ui, "node/prune", "Delete with all after it", {}, is_step)) run(Action::Prune);
}

class HistoryPanel final : public Panel {
 public:
  void draw(Ui& ui) override {
    if (rows_.changed(ui.snapshot.history) || scale_ != ui.look.scale) index_rows(ui);
    folds_.follow(ui.snapshot);
    draw_scrubber(ui);
    const std::string_view note = note_of(ui);
    const float width = ImGui::GetContentRegionAvail().x;
    const float note_height =
        note.empty() ? 0
                     : std::min(ImGui::CalcTextSize(note.data(), note.data() + note.size(), false, width).y +
                                    ui.px(12),
                                ImGui::GetContentRegionAvail().y * 0.4F);
    place_columns(ui, width);
    draw_headings(ui);
    begin_scrolling("rows", note_height);
    draw_rows(ui);
    ImGui::EndChild();
    if (note.empty()) return;
    ImGui::Separator();
    begin_scrolling("note");
    paragraph(ui, note, ui.current_row().refusal ? ui.look.bad : ui.look.quiet, "history/note");
    ImGui::EndChild();
  }

 private:
  static std::string_view note_of(const Ui& ui) {
    const HistoryRow& row = ui.current_row();
    if (row.refusal) return row.refusal->message;
    if (!row.note.empty() || row.parent) return row.note;
    if (ui.snapshot.history->size() > 1) return ui.snapshot.document.description;
    return "No steps yet. Right-click an axis under Tensors, or type a step in the console.";
  }

  void index_rows(const Ui& ui) {
    const std::vector<HistoryRow>& rows = *ui.snapshot.history;
    any_time_ =
        std::ranges::any_of(rows, [](const HistoryRow& row) { return row.timing || row.facts->estimate; });
    scale_ = ui.look.scale;
    const UseFace face(ui.look, Face::Small);
    for (size_t at = 0; at < fact_columns.size(); ++at) {
      float widest = text_extent(fact_columns[at].title).x;
      for (const HistoryRow& row : rows)
        widest = std::max(widest, text_extent(fact_columns[at].spell(row)).x);
      widths_[at] = widest + ui.px(7);
    }
  }

  [[nodiscard]] float width_of(const FactColumn& column) const {
    return widths_[&column - fact_columns.data()];
  }

  /// Keeps room for the steps themselves: a narrow pane loses the last columns.
  void place_columns(const Ui& ui, float width) {
    columns_.clear();
    facts_left_ = width - ImGui::GetStyle().ScrollbarSize - ui.px(2);
    for (const FactColumn& column : fact_columns) {
      if (column.spell == time_text && !any_time_) continue;
      if (facts_left_ - width_of(column) < ui.px(165)) break;
      facts_left_ -= width_of(column);
      columns_.push_back(&column);
    }
  }

  void draw_headings(Ui& ui) const {
    const UseFace face(ui.look, Face::Small);
    text("step", ui.look.quiet);
    float right = ImGui::GetCursorPosX() + facts_left_;
    for (const FactColumn* column : columns_) {
      right += width_of(*column);
      ImGui::SameLine(right - text_extent(column->title).x);
      text(column->title, ui.look.quiet);
      item_tip(ui, column->tip);
    }
  }

  void draw_rows(Ui& ui) {
    const std::vector<HistoryFolds::Line>& lines = folds_.lines();
    const float height = ui.px(21);
    {
      const EvenRows rows(ui, lines.size(), height);
      // A list that has just grown can only be scrolled to its end a frame later.
      const std::pair view(ui.snapshot.current, ImGui::GetWindowHeight());
      if (std::exchange(shown_, view) != view) reveal_frames_ = 2;
      const auto current = folds_.line_of(ui.snapshot.current);
      if (reveal_frames_ > 0) {
        --reveal_frames_;
        rows.reveal(current, 0.7F);
      } else if (highlight_.changed(ui.snapshot.highlight) &&
                 ui.snapshot.selection.kind == Selection::Kind::Step) {
        if (ui.snapshot.row(ui.snapshot.selection.node) != nullptr)
          rows.reveal(folds_.line_of(ui.snapshot.selection.node));
      } else if (narrowed_.changed(ui.snapshot.narrowed) && ui.snapshot.narrowed) {
        rows.reveal(0);
      }
      rows.for_each([&](size_t i, bool) {
        if (lines[i].row == nullptr) return folds_.draw_heading(ui, lines[i].group, height);
        draw_row(ui, *lines[i].row, height);
      });
      paint_tree(ui, rows, height);
    }
    if (take(open_menu_)) ImGui::OpenPopup("node");
    if (!ImGui::BeginPopup("node")) return;
    if (const HistoryRow* row = ui.snapshot.row(menu_node_)) draw_node_menu(ui, *row);
    ImGui::EndPopup();
  }

  static float dot_offset(const Ui& ui, const HistoryRow& row) {
    constexpr int deepest = 6;
    return ui.px(9) + ui.px(11) * static_cast<float>(std::min(row.indent, deepest));
  }

  void paint_tree(const Ui& ui, const EvenRows& rows, float height) const {
    const std::vector<HistoryFolds::Line>& lines = folds_.lines();
    ImDrawList* list = ImGui::GetWindowDrawList();
    const auto dot = [&](size_t i) {
      return ImVec2(rows.corner(i).x + dot_offset(ui, *lines[i].row),
                    rows.corner(i).y + std::floor(height / 2));
    };
    const auto in_view = [&](float top, float bottom) {
      return bottom + height > list->GetClipRectMin().y && top - height < list->GetClipRectMax().y;
    };
    // The current path is painted last, over the branches that share its line.
    for (const bool on_path : {false, true}) {
      for (size_t i = 1; i < lines.size(); ++i) {
        if (lines[i].row == nullptr || lines[i].row->on_path != on_path) continue;
        size_t above = std::min(folds_.line_of(lines[i].row->parent), i - 1);
        while (lines[above].row == nullptr) --above;
        const ImVec2 from = dot(above);
        const ImVec2 to = dot(i);
        if (!in_view(from.y, to.y)) continue;
        list->PathLineTo(from);
        if (from.x != to.x) list->PathLineTo({from.x, to.y - height / 2});
        list->PathLineTo(to);
        list->PathStroke(on_path ? ui.look.accent : ui.look.line(Tone::Canvas), 0, ui.px(1.5F));
      }
    }
    for (size_t i = 0; i < lines.size(); ++i) {
      if (lines[i].row == nullptr) continue;
      const ImVec2 at = dot(i);
      if (!in_view(at.y, at.y)) continue;
      const bool current = lines[i].row->id == ui.snapshot.current;
      list->AddCircleFilled(at, ui.px(current ? 6 : 4),
                            lines[i].row->on_path ? ui.look.accent : ui.look.quiet);
      if (!current) list->AddCircleFilled(at, ui.px(4) - ui.look.scale * 1.5F, ui.look.pane);
    }
  }

  void draw_row(Ui& ui, const HistoryRow& row, float height) {
    const Look& look = ui.look;
    const bool current = row.id == ui.snapshot.current;
    const std::string name = cat("history/", row.id.value);
    const WidgetState state{.selected = ui.snapshot.highlight->has(row.id), .faulty = row.refusal != nullptr};
    const bool clicked = row_button(ui, name, node_label(row), height, state);
    const ImVec2 min = ImGui::GetItemRectMin();
    const ImVec2 max = ImGui::GetItemRectMax();
    if (current) {
      ui.probe.item("history/current", node_label(row));
      ImGui::GetWindowDrawList()->AddRect(min, max, with_alpha(look.accent, 0.7F), ui.px(3));
    }
    if (clicked && ImGui::GetIO().KeyCtrl) {
      ui.submit(to_string(command(Action::Compare, row.id.value)));
    } else if (clicked) {
      ui.emit(command(Action::Goto, row.id.value));
      ui.select(row.parent ? Selection{.kind = Selection::Kind::Step, .node = row.id} : Selection{});
    }
    if (ImGui::IsItemHovered() && ImGui::IsMouseDoubleClicked(ImGuiMouseButton_Left))
      ask_to_edit_step(ui, row);
    if (item_right_clicked()) {
      menu_node_ = row.id;
      open_menu_ = true;
    }
    if (begin_item_tip()) {
      draw_node_details(ui, row);
      ImGui::EndTooltip();
    }

    const float top = min.y + ui.px(3);
    const ImU32 ink = row.refusal ? look.bad : row.on_path ? look.text : look.quiet;
    float left = min.x + dot_offset(ui, row) + ui.px(10);
    if (row.parent) {
      const UseFace face(look, Face::Small);
      left = std::max(left + ui.px(20),
                      paint_text({left, top + ui.px(1)}, look.quiet, cat(row.id.value)) + ui.px(4));
    }
    const float mark_left = min.x + facts_left_ - ui.px(14);
    if (!row.name.empty()) {
      const UseFace face(look, Face::Strong);
      left = paint_text_within({left, top}, (left + mark_left) / 2, ink, row.name) + ui.px(6);
    }
    const float end =
        paint_text_within({left, top}, mark_left - ui.px(3), ink, row.parent ? row.step : "start");
    if (row.refusal) ImGui::GetWindowDrawList()->AddLine({left, top + ui.px(8)}, {end, top + ui.px(8)}, ink);
    const VerdictMark mark = verdict_mark(look, row);
    paint_text({mark_left, top}, mark.color, mark.sign);
    ui.probe.area(cat(name, "/verdict"), {mark_left, min.y}, {mark_left + ui.px(14), max.y}, mark.word);
    const UseFace face(look, Face::Small);
    float right = min.x + facts_left_;
    for (const FactColumn* column : columns_) {
      right += width_of(*column);
      const std::string fact = column->spell(row);
      if (fact.empty()) continue;
      const ImVec2 at(right - text_extent(fact).x, top + ui.px(1));
      const bool flagged =
          column->spell == time_text ? row.staleness != Staleness::Current : fact.ends_with('!');
      paint_text(at,
                 flagged                                    ? look.warning
                 : column->spell == time_text && row.timing ? look.text
                                                            : look.quiet,
                 fact);
      ui.probe.area(cat(name, '/', column->title), at, {right, max.y}, fact);
      if (current) ui.probe.area(cat("history/current/", column->title), at, {right, max.y}, fact);
    }
  }

  Watch<std::vector<HistoryRow>> rows_;
  Watch<Highlight> highlight_;
  Watch<Narrowing> narrowed_;
  HistoryFolds folds_;
  bool any_time_ = false;
  std::array<float, fact_columns.size()> widths_ = {};
  float scale_ = 0;  ///< At which they were measured.
  std::vector<const FactColumn*> columns_;
  float facts_left_ = 0;            ///< From a row's left end.
  std::pair<NodeId, float> shown_;  ///< The current node and the height, when it was last scrolled to.
  int reveal_frames_ = 0;
  NodeId menu_node_;
  bool open_menu_ = false;
};

}  // namespace

std::unique_ptr<Panel> make_history_panel() { return std::make_unique<HistoryPanel>(); }

}  // namespace fusescope::gui
