// Loops, CUDA, PTX, SASS and the kernel after each pass.
#include <algorithm>

#include "gui/actions.h"
#include "gui/panels/panels.h"
#include "gui/widgets/controls.h"
#include "gui/widgets/cuda_marks.h"
#include "gui/widgets/messages.h"
#include "gui/widgets/profile_marks.h"
#include "gui/widgets/rows.h"
#include "gui/widgets/search_box.h"
#include "gui/widgets/syntax.h"
#include "workspace/views/debugger_view.h"
#include "workspace/views/explain.h"

namespace fusescope::gui {
namespace {

constexpr EnumTable<CodeKind> code_extensions = {{{CodeKind::Loops, ".txt"},
                                                  {CodeKind::Cuda, ".cu"},
                                                  {CodeKind::Ptx, ".ptx"},
                                                  {CodeKind::Sass, ".sass"},
                                                  {CodeKind::Pass, ".txt"}}};

/// Unrounded, as `paint_code` advances.
float code_width(std::string_view code) {
  return ImGui::GetFont()
      ->CalcTextSizeA(ImGui::GetFontSize(), FLT_MAX, 0, code.data(), code.data() + code.size())
      .x;
}

void draw_pass_choice(Ui& ui, const std::string& shown) {
  const std::vector<std::string>& passes = ui.snapshot.analysis->passes;
  const auto place = std::ranges::find(passes, shown);
  if (button(ui, "pass/previous", "‹", {.enabled = place != passes.begin(), .tip = "The pass before"}))
    ui.shell.pass = place[-1];
  ImGui::SameLine(0, ui.px(2));
  if (button(ui, "pass/next", "›", {.enabled = passes.end() - place > 1, .tip = "The next pass"}))
    ui.shell.pass = place[1];
  ImGui::SameLine(0, ui.px(2));
  if (!begin_dropdown(ui, "pass/choose", shown, "The kernel as this pass left it")) return;
  for (const std::string& pass : passes) {
    if (menu_item(ui, cat("pass/choice/", pass), pass, {}, {.selected = pass == shown})) ui.shell.pass = pass;
  }
  ImGui::EndPopup();
}

class CodePanel final : public Panel {
 public:
  explicit CodePanel(CodeKind kind) : kind_(kind), name_(code_kind_names[kind]) {}

  void draw(Ui& ui) override {
    if (ui.snapshot.fusion->outputs.empty()) {
      return empty_state(ui, cat(name_, "/empty"), "No code yet",
                         "A fusion needs an output. Add one under Ops, or type `output NAME`.");
    }
    // The last text stays while the next is compiled, so that scrubbing neither flickers nor scrolls.
    const std::shared_ptr<const CodeView>& newest = ui.snapshot.code[index_of(kind_)];
    stale_ = newest == nullptr;
    if (newest && newest != view_) adopt(ui, newest);
    if (const int kernel = ui.snapshot.narrowed ? ui.snapshot.narrowed->kernel : -1;
        std::exchange(kernel_, kernel) != kernel && view_) {
      list_rows();
      aim_at(Goal::Kernel);
    }
    if (!view_) return empty_state(ui, cat(name_, "/empty"), "Compiling…", "");
    if (view_->failure) return draw_diagnostic(ui, cat(name_, "/failure"), *view_->failure, !stale_);
    draw_toolbar(ui);
    profiled_ = stale_ ? nullptr : profiled_code(ui.snapshot, *view_);
    if (profiled_ != nullptr) draw_profile_summary(ui, name_);
    if (profiled_ != nullptr && profile_.changed(ui.snapshot.profile)) aim_at(Goal::Hottest);
    const UseFace face(ui.look, Face::Code);
    begin_scrolling("lines", 0, ImGuiWindowFlags_HorizontalScrollbar);
    draw_lines(ui);
    ImGui::EndChild();
    draw_context_menu(ui);
  }

 private:
  struct Row {
    int line = 0;  ///< 0 for a removed one.
    Change change = Change::Same;
    std::string_view code;
  };
  enum class Goal : uint8_t { None, Kernel, Change, Selection, Match, Marked, Hottest };

  void adopt(const Ui& ui, const std::shared_ptr<const CodeView>& view) {
    view_ = view;
    menu_line_ = 0;
    list_rows();
    const uint64_t generation = ui.snapshot.document.generation;
    aim_at(std::exchange(generation_, generation) != generation ? Goal::Kernel : Goal::Change);
  }

  void draw_context_menu(Ui& ui) {
    if (take(open_menu_)) ImGui::OpenPopup("line");
    if (!ImGui::BeginPopup("line")) return;
    if (menu_line_ > 0 && !stale_) {
      draw_cuda_line_menu(ui, *view_, menu_line_);
    } else {
      ImGui::CloseCurrentPopup();
    }
    ImGui::EndPopup();
  }

  /// Follows the debugger, and a what-if's fault.
  void follow_marks(const Ui& ui) {
    const bool moved = stop_.changed(ui.snapshot.debugger ? ui.snapshot.debugger->state : nullptr);
    const bool simulated = what_if_.changed(ui.snapshot.what_if);
    if ((moved || simulated) && line_of_interest(ui.snapshot) > 0) aim_at(Goal::Marked);
  }

  void aim_at(Goal goal) {
    goal_ = goal;
    goal_frames_ = 2;  // ImGui scrolls only as far as the frame before was long.
  }

  void list_rows() {
    rows_.clear();
    if (diffing_ && !view_->diff.empty()) {
      for (const DiffRow& row : view_->diff) rows_.push_back({row.line, row.change, row.text});
    } else {
      for (int line = 1; line <= static_cast<int>(view_->listing.lines.size()); ++line) {
        const bool added = static_cast<size_t>(line) <= view_->added.size() && view_->added[line - 1];
        rows_.push_back({line, added ? Change::Added : Change::Same, view_->listing.line_text(line)});
      }
    }
    // A removed line goes with the one before it.
    int kernel = -1;
    std::erase_if(rows_, [&](const Row& row) {
      if (row.line > 0) kernel = view_->listing.lines[row.line - 1].kernel;
      return kernel_ >= 0 && kernel >= 0 && kernel != kernel_;
    });
    if (kernel_ >= 0) {
      const auto both_blank = [](const Row& a, const Row& b) { return a.code.empty() && b.code.empty(); };
      rows_.erase(std::ranges::unique(rows_, both_blank).begin(), rows_.end());
    }
    longest_ = 0;
    for (const Row& row : rows_) longest_ = std::max(longest_, row.code.size());
    find_matches();
  }

  void find_matches() {
    matches_.clear();
    for (size_t i = 0; i < rows_.size(); ++i) {
      if (find_ignoring_case(rows_[i].code, search_.query) != std::string_view::npos) matches_.push_back(i);
    }
  }

  void draw_toolbar(Ui& ui) {
    if (kind_ == CodeKind::Pass) {
      draw_pass_choice(ui, view_->pass);
      same_line_if_fits(ui.px(70));
    }
    const bool can_profile = kind_ == CodeKind::Cuda || kind_ == CodeKind::Sass;
    const float others =
        (can_profile ? button_width("Profile") + ui.px(6) : 0) + button_width("Diff") + button_width("Copy") +
        ui.px(14) +
        (kind_ == CodeKind::Cuda ? button_width("Edit") + button_width("Coverage") + ui.px(12) : 0) +
        (kind_ == CodeKind::Pass ? 0 : button_width("Export…") + ui.px(6));
    const float width = std::clamp(ImGui::GetContentRegionAvail().x - others, ui.px(70), ui.px(200));
    const SearchBox::Event event =
        search_.draw(ui, cat(name_, "/find"), matches_.size(), width, take(ui.shell.find_in_code));
    if (event == SearchBox::Event::Edited) find_matches();
    if (event != SearchBox::Event::None) aim_at(Goal::Match);

    same_line_if_fits(button_width("Diff"));
    const bool comparable = !view_->diff.empty();
    const std::string tip =
        comparable ? cat("Show what changed since ", view_->diff_against) : "Nothing comes before this";
    if (button(ui, cat(name_, "/diff"), "Diff",
               {.enabled = comparable, .on = diffing_ && comparable, .tip = tip})) {
      diffing_ = !diffing_;
      list_rows();
      aim_at(Goal::Change);
    }
    same_line_if_fits(button_width("Copy"));
    if (button(ui, cat(name_, "/copy"), "Copy", {.tip = "Copy all of it"}))
      ImGui::SetClipboardText(view_->listing.text.c_str());
    if (kind_ == CodeKind::Pass) return;
    if (kind_ == CodeKind::Cuda) {
      same_line_if_fits(button_width("Edit"));
      if (button(ui, "cuda/edit", "Edit", {.tip = "Change it by hand, as a new leaf of the history"}))
        ui.submit("edit_cuda");
      draw_coverage_button(ui);
    }
    same_line_if_fits(button_width("Export…"));
    if (button(ui, cat(name_, "/export"), "Export…")) ask_to_export(ui, name_, code_extensions[kind_]);
    if (can_profile) draw_profile_button(ui, name_);
  }

  void draw_coverage_button(Ui& ui) {
    const Coverage* const coverage = shown_coverage(ui);
    const std::string tip = coverage != nullptr
                                ? cat("Shade what the simulator did not run. It ran ", to_string(*coverage))
                                : "Shades what did not run, once the simulator has checked this step";
    same_line_if_fits(button_width("Coverage"));
    if (button(ui, "cuda/coverage", "Coverage",
               {.enabled = coverage != nullptr, .on = shades_ && coverage != nullptr, .tip = tip}))
      shades_ = !shades_;
  }

  [[nodiscard]] bool is_lit(const Ui& ui, const Row& row) const {
    return !stale_ && ui.snapshot.highlight->has_line(kind_, row.line);
  }

  /// 0 unless it is lit. A helper's line says less than its call, and a guard that tensors share says less
  /// than the selected tensor's own line.
  [[nodiscard]] int relevance(const Ui& ui, const Row& row) const {
    if (!is_lit(ui, row)) return 0;
    const Selection& selection = ui.snapshot.selection;
    if (selection.kind == Selection::Kind::Line && selection.view == kind_ && selection.line == row.line)
      return 5;
    const SourceLine& line = view_->listing.lines[row.line - 1];
    if (line.kernel < 0) return 1;
    if (selection.kind != Selection::Kind::Tensor || line.statement == nullptr ||
        line.statement->as<ir::If>() != nullptr)
      return 2;
    const bool computes =
        line.statement->as<ir::For>() == nullptr && line.statement->as<ir::Allocate>() == nullptr;
    return computes && line.origin.tensor == selection.tensor ? 4 : 3;
  }

  void scroll_to_goal(const Ui& ui, const EvenRows& list) {
    if (goal_frames_ == 0) return;
    --goal_frames_;
    if (goal_ == Goal::Match) {
      if (!matches_.empty()) list.reveal(matches_[std::min(search_.current, matches_.size() - 1)]);
      return;
    }
    if (goal_ == Goal::Marked || (goal_ == Goal::Hottest && profiled_ != nullptr)) {
      const int line = goal_ == Goal::Marked ? line_of_interest(ui.snapshot) : hottest_line(*profiled_);
      const auto marked = std::ranges::find(rows_, line, &Row::line);
      if (marked != rows_.end()) list.reveal(marked - rows_.begin());
      return;
    }
    const auto is_in_kernel = [&](const Row& row) {
      return row.line > 0 && view_->listing.lines[row.line - 1].kernel >= 0;
    };
    int best = 0;
    for (const Row& row : rows_) best = std::max(best, relevance(ui, row));
    std::optional<size_t> first;
    for (size_t i = 0; i < rows_.size(); ++i) {
      const Row& row = rows_[i];
      const bool in_kernel = is_in_kernel(row);
      const bool lit = best > 0 && relevance(ui, row) == best;
      const bool changed = row.change != Change::Same && (in_kernel || diffing_);
      if (!(goal_ == Goal::Kernel ? in_kernel : goal_ == Goal::Change ? changed : lit)) continue;
      if (goal_ == Goal::Kernel)
        return ImGui::SetScrollFromPosY(list.corner(i).y - ImGui::GetWindowPos().y, 0);
      if (list.shows(i)) return;
      if (!first) first = i;
    }
    if (first) list.reveal(*first, 0.2F);
  }

  void draw_lines(Ui& ui) {
    const float letter = code_width("0");
    const float height = ImGui::GetTextLineHeight() + ui.px(1);
    margin_ = kind_ == CodeKind::Cuda ? ui.px(16) : 0;
    gutter_ = margin_ + (profiled_ != nullptr ? profile_column_width() : 0) +
              std::floor(letter * static_cast<float>(cat(view_->listing.lines.size()).size() + 2));
    const EvenRows list(ui, rows_.size(), height, gutter_ + letter * static_cast<float>(longest_ + 1));
    if (highlight_.changed(ui.snapshot.highlight) && !ui.snapshot.highlight->lines[index_of(kind_)].empty())
      aim_at(Goal::Selection);
    if (kind_ == CodeKind::Cuda) follow_marks(ui);
    scroll_to_goal(ui, list);
    list.for_each([&](size_t i, bool in_view) { draw_line(ui, i, height, in_view); });
    paint_overview(ui);
    if (!stale_) return;
    const ImVec2 corner = ImGui::GetWindowPos();
    ImGui::GetWindowDrawList()->AddRectFilled(
        corner, {corner.x + ImGui::GetWindowWidth(), corner.y + ImGui::GetWindowHeight()},
        with_alpha(ui.look.pane, 0.6F));
  }

  /// Ticks beside the scroll bar, for lit lines and matches that are out of view.
  void paint_overview(const Ui& ui) const {
    if (ImGui::GetScrollMaxY() == 0) return;
    ImDrawList* list = ImGui::GetWindowDrawList();
    const ImVec2 min = list->GetClipRectMin();
    const ImVec2 max = list->GetClipRectMax();
    const auto tick = [&](size_t row, ImU32 color) {
      const float y = min.y + (max.y - min.y) * static_cast<float>(row) / static_cast<float>(rows_.size());
      list->AddRectFilled({max.x - ui.px(4), y}, {max.x, y + ui.px(2)}, color);
    };
    if (!ui.snapshot.highlight->lines[index_of(kind_)].empty()) {
      for (size_t row = 0; row < rows_.size(); ++row) {
        if (is_lit(ui, rows_[row])) tick(row, ui.look.accent);
      }
    }
    for (const size_t row : matches_) tick(row, ui.look.warning);
  }

  void draw_line(Ui& ui, size_t index, float height, bool in_view) {
    const Look& look = ui.look;
    const Row& row = rows_[index];
    const ImVec2 at(ImGui::GetCursorScreenPos().x + gutter_, ImGui::GetCursorScreenPos().y);
    // The row's button and its number stay put when the text scrolls sideways.
    const ImVec2 min(ImGui::GetWindowPos().x, at.y);
    const ImVec2 max(min.x + ImGui::GetWindowWidth(), min.y + height);
    ImGui::SetCursorScreenPos(min);
    ImGui::PushID(static_cast<int>(index));
    const bool clicked = ImGui::InvisibleButton(
        "line", {std::max(1.0F, ImGui::GetWindowDrawList()->GetClipRectMax().x - min.x - 1), height});
    ImGui::PopID();
    const LineMarks marks = kind_ == CodeKind::Cuda ? marks_of(ui.snapshot, row.line) : LineMarks();
    const WidgetState state{
        .selected = is_lit(ui, row), .changed = row.change != Change::Same, .faulty = marks.fault};
    if (ui.probe.enabled()) name_parts(ui, row, at, state);
    if (ui.probe.enabled() && margin_ > 0) {
      ui.probe.area(cat("cuda/margin/", row.line), min, {min.x + margin_, max.y}, {},
                    {.selected = marks.breakpoint});
      if (marks.current) ui.probe.area("cuda/current", min, max, row.code);
    }
    if (!in_view) return;

    ImDrawList* list = ImGui::GetWindowDrawList();
    const float letter = code_width("0");
    if (diffing_) {
      paint_change(look, min, max, min.x + gutter_ - 1.5F * letter, row.change);
    } else if (row.change == Change::Added) {
      list->AddRectFilled({min.x + gutter_ - letter - ui.px(1), min.y},
                          {min.x + gutter_ - letter + ui.px(1), max.y}, look.changed);
    }
    if (state.selected || ImGui::IsItemHovered())
      list->AddRectFilled(min, max, state.selected ? look.lit() : look.hover());
    paint_marks(look, marks, min, max, margin_);
    const bool in_margin = ImGui::IsItemHovered() && ImGui::GetMousePos().x < min.x + margin_;
    if (in_margin)
      list->AddCircleFilled({min.x + margin_ / 2, min.y + height / 2}, ui.px(5), with_alpha(look.bad, 0.4F));
    if (row.line > 0) {
      const std::string number = cat(row.line);
      paint_text({min.x + gutter_ - 2 * letter - code_width(number), min.y},
                 state.selected ? look.accent : with_alpha(look.quiet, 0.75F), number);
    }
    list->PushClipRect({min.x + gutter_, min.y - height}, {max.x, max.y + height}, true);
    paint_matches(ui, index, at, height);
    paint_code(look, at, kind_, row.code);
    if (const Coverage* const coverage = shades_ && !stale_ ? shown_coverage(ui) : nullptr)
      draw_coverage(ui, *coverage, row.line, min, max, at.x + code_width(row.code));
    if (row.line > 0 && !stale_ && ImGui::GetMousePos().x >= min.x + gutter_)
      explain_hovered(ui, row, at, height);
    list->PopClipRect();
    if (row.line > 0 && profiled_ != nullptr)
      draw_line_profile(ui, name_, *profiled_, row.line, {min.x + margin_, min.y}, max);
    if (row.line == 0 || stale_) return;
    if (clicked && in_margin) return toggle_breakpoint(ui, row.line);
    if (clicked) ui.select({.kind = Selection::Kind::Line, .view = kind_, .line = row.line});
    if (kind_ == CodeKind::Cuda) {
      if (!item_right_clicked()) return;
      menu_line_ = row.line;
      open_menu_ = true;
      return;
    }
    const Origin& origin = view_->listing.lines[row.line - 1].origin;
    if (item_right_clicked() && origin.tensor &&
        origin.tensor.index() < ui.snapshot.analysis->schedule->tensors.size()) {
      ui.shell.step_menu = step_menu_for(ui.snapshot, origin);
    }
  }

  void name_parts(Ui& ui, const Row& row, ImVec2 at, WidgetState state) const {
    ui.probe.item(row.line > 0 ? cat(name_, "/line/", row.line) : cat(name_, "/removed"), row.code, state);
    if (row.line == 0) return;
    constexpr EnumTable<SpanKind> kinds = {
        {{SpanKind::Index, "/index"}, {SpanKind::Predicate, "/predicate"}, {SpanKind::Extent, "/extent"}}};
    for (const Span& span : view_->listing.lines[row.line - 1].spans) {
      const std::string_view part = row.code.substr(span.begin, span.end - span.begin);
      const float left = at.x + code_width(row.code.substr(0, span.begin));
      ui.probe.area(cat(name_, kinds[span.kind]), {left, at.y},
                    {left + code_width(part), ImGui::GetItemRectMax().y}, part);
    }
  }

  void paint_matches(const Ui& ui, size_t index, ImVec2 at, float height) const {
    const std::string_view code = rows_[index].code;
    const bool current = search_.current < matches_.size() && matches_[search_.current] == index;
    for (size_t from = 0; (from = find_ignoring_case(code, search_.query, from)) != std::string_view::npos;
         from += search_.query.size()) {
      const float left = at.x + code_width(code.substr(0, from));
      ImGui::GetWindowDrawList()->AddRectFilled(
          {left, at.y}, {left + code_width(code.substr(from, search_.query.size())), at.y + height},
          with_alpha(ui.look.changed, current ? 0.5F : 0.22F), ui.px(2));
    }
  }

  void explain_hovered(Ui& ui, const Row& row, ImVec2 at, float height) const {
    if (!ImGui::IsItemHovered() || row.code.empty()) return;
    const char* under = row.code.data();
    ImGui::GetFont()->CalcTextSizeA(ImGui::GetFontSize(), std::max(0.0F, ImGui::GetMousePos().x - at.x), 0,
                                    under, under + row.code.size(), &under);
    const std::optional<Explanation> explanation =
        explain(ui.snapshot, kind_, row.line, static_cast<int>(under - row.code.data()));
    if (!explanation) return;
    const auto x_of = [&](int byte) { return at.x + code_width(row.code.substr(0, byte)); };
    ImGui::GetWindowDrawList()->AddLine({x_of(explanation->begin), at.y + height - 1},
                                        {x_of(explanation->end), at.y + height - 1}, ui.look.accent);
    if (!begin_item_tip()) return;
    {
      const UseFace face(ui.look, Face::Strong);
      paragraph(ui, explanation->title, ui.look.text);
    }
    {
      const UseFace face(ui.look, Face::Text);
      for (const std::string& line : explanation->lines) paragraph(ui, line, ui.look.quiet);
    }
    ImGui::EndTooltip();
  }

  CodeKind kind_;
  std::string_view name_;
  std::shared_ptr<const CodeView> view_;
  bool stale_ = false;
  int kernel_ = -1;        ///< The only one that is listed, if any.
  std::vector<Row> rows_;  ///< They point into `view_`.
  size_t longest_ = 0;
  float gutter_ = 0;
  float margin_ = 0;  ///< The part of the gutter that holds breakpoints.
  int menu_line_ = 0;
  bool open_menu_ = false;
  Watch<DebugState> stop_;
  Watch<WhatIf> what_if_;
  Watch<Profile> profile_;
  const ProfiledCode* profiled_ = nullptr;  ///< In this frame's snapshot.
  bool diffing_ = false;
  bool shades_ = false;  ///< By coverage.
  SearchBox search_;
  std::vector<size_t> matches_;
  Goal goal_ = Goal::None;
  int goal_frames_ = 0;
  Watch<Highlight> highlight_;
  uint64_t generation_ = ~uint64_t{0};
};

}  // namespace

std::unique_ptr<Panel> make_code_panel(CodeKind kind) { return std::make_unique<CodePanel>(kind); }

}  // namespace fusescope::gui
