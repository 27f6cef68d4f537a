// The text of a `.loops` document. ImGui's field does the editing, and we paint the colours over it.
#include <imgui_internal.h>
#include <imgui_stdlib.h>

#include <algorithm>
#include <deque>
#include <ranges>

#include "gui/panels/dependence_details.h"
#include "gui/panels/panels.h"
#include "gui/platform/surface.h"
#include "gui/widgets/controls.h"
#include "gui/widgets/rows.h"
#include "gui/widgets/syntax.h"

namespace fusescope::gui {
namespace {

class LoopsEditor final : public Panel {
 public:
  void draw(Ui& ui) override {
    follow_document(ui.snapshot.document.loops);
    const DependenceView* view = ui.snapshot.dependences.get();
    std::span<const Diagnostic> messages;
    if (view != nullptr && view->failure) messages = {&*view->failure, 1};
    if (view != nullptr && view->current) messages = view->result->found.notes;
    draw_field(ui, view, messages);
    const UseFace face(ui.look, Face::Small);
    begin_scrolling("messages");
    for (const Diagnostic& message : messages) {
      paragraph(ui,
                cat(message.place.line > 0 ? cat("Line ", message.place.line, ": ") : "", message.message),
                color_of(ui, message), "loops/message");
    }
    if (messages.empty())
      paragraph(ui, "The graph follows as you type. Click a line's number to select it.", ui.look.quiet);
    ImGui::EndChild();
  }

 private:
  static ImU32 color_of(const Ui& ui, const Diagnostic& message) {
    return message.severity == Severity::Note ? ui.look.warning : ui.look.bad;
  }

  /// The workspace's text lags behind the typing, so what we sent ourselves must not come back in.
  void follow_document(const std::shared_ptr<const std::string>& text) {
    if (!document_.changed(text)) return;
    const auto echo = std::ranges::find(sent_, *text);
    if (echo != sent_.end()) return static_cast<void>(sent_.erase(sent_.begin(), echo + 1));
    sent_.clear();
    text_ = *text;
    if (ImGui::GetActiveID() == field_) ImGui::ClearActiveID();
  }

  void draw_field(Ui& ui, const DependenceView* view, std::span<const Diagnostic> messages) {
    const UseFace face(ui.look, Face::Code);
    const ImVec2 corner = ImGui::GetCursorScreenPos();
    const ImVec2 size(ImGui::GetContentRegionAvail().x,
                      std::max(ImGui::GetContentRegionAvail().y - ui.px(42), ui.px(30)));
    const float gutter = text_extent("0000").x + ui.px(6);
    const bool gutter_clicked = ImGui::InvisibleButton("gutter", {gutter, size.y});
    ImGui::SameLine(0, 0);
    // Escape would take back all that was typed since the field was entered.
    const std::optional<std::string> kept =
        ImGui::IsKeyPressed(ImGuiKey_Escape) ? std::optional(text_) : std::nullopt;
    ImGui::PushStyleColor(ImGuiCol_Text, 0);
    ImGui::PushStyleColor(ImGuiCol_InputTextCursor, ui.look.text);
    ImGui::PushStyleColor(ImGuiCol_FrameBg, ui.look.fill(Tone::Canvas));
    field_ = ImGui::GetID("##text");
    const bool edited = ImGui::InputTextMultiline("##text", &text_, {size.x - gutter, size.y},
                                                  ImGuiInputTextFlags_AllowTabInput);
    ImGui::PopStyleColor(3);
    ui.probe.area("loops/text", {corner.x + gutter, corner.y}, {corner.x + size.x, corner.y + size.y}, text_,
                  {.selected = ImGui::GetActiveID() == field_});
    if (kept) {
      text_ = *kept;
    } else if (edited) {
      ui.emit(command(Action::Loops, sent_.emplace_back(text_)));
    }

    const ImGuiWindow& field = *ImGui::GetCurrentWindow()->DC.ChildWindows.back();
    const ImGuiInputTextState* state =
        ImGui::GetActiveID() == field_ ? ImGui::GetInputTextState(field_) : nullptr;
    const ImVec2 padding = ImGui::GetStyle().FramePadding;
    ImVec2 at(field.Pos.x + padding.x - (state != nullptr ? state->Scroll.x : 0),
              field.Pos.y + padding.y - field.Scroll.y);
    // A window of its own, since the field's is drawn after this one.
    ImGui::SetCursorScreenPos(corner);
    ImGui::BeginChild(
        "colours", {field.InnerClipRect.Max.x - corner.x, size.y}, ImGuiChildFlags_None,
        ImGuiWindowFlags_NoInputs | ImGuiWindowFlags_NoBackground | ImGuiWindowFlags_NoScrollbar);
    int number = 0;
    for (const auto line : std::views::split(text_, '\n')) {
      const Region row{{corner.x, at.y}, {corner.x + size.x, at.y + ImGui::GetFontSize()}};
      ++number;
      if (ui.probe.enabled() || ImGui::IsRectVisible(row.min, row.max)) {
        draw_margin(ui, view, messages, number, row, gutter, gutter_clicked);
        ImGui::PushClipRect(field.InnerClipRect.Min, field.InnerClipRect.Max, true);
        paint_code(ui.look, at, CodeKind::Cuda, std::string_view(line));
        underline(ui, messages, number, at, std::string_view(line));
        ImGui::PopClipRect();
      }
      at.y = row.max.y;
    }
    ImGui::EndChild();
  }

  static void draw_margin(Ui& ui, const DependenceView* view, std::span<const Diagnostic> messages,
                          int number, Region row, float gutter, bool clicked) {
    WidgetState state;
    deps::StatementId first;
    for (int at = 0; view != nullptr && view->current && at < std::ssize(view->result->found.statements);
         ++at) {
      const deps::StatementId id(at);
      if (view->result->found.statements[id].line != number) continue;
      if (!first) first = id;
      state.selected |= is_statement_lit(ui.snapshot, *view, id);
    }
    const auto message =
        std::ranges::find(messages, number, [](const Diagnostic& each) { return each.place.line; });
    state.faulty = message != messages.end();
    if (state.selected)
      ImGui::GetWindowDrawList()->AddRectFilled(row.min, row.max, with_alpha(ui.look.accent, 0.2F));
    const std::string digits = cat(number);
    paint_text({row.min.x + gutter - ui.px(8) - text_extent(digits).x, row.min.y},
               state.faulty ? color_of(ui, *message) : ui.look.quiet, digits);
    ui.probe.area(cat("loops/line/", number), row.min, {row.min.x + gutter, row.max.y}, {}, state);
    const float mouse = ImGui::GetMousePos().y;
    if (clicked && first && mouse >= row.min.y && mouse < row.max.y)
      ui.select({.kind = Selection::Kind::Statement, .line = first.value + 1});
  }

  /// From each message's column to the end of that word.
  static void underline(const Ui& ui, std::span<const Diagnostic> messages, int number, ImVec2 at,
                        std::string_view line) {
    for (const Diagnostic& message : messages) {
      if (message.place.line != number) continue;
      const size_t start = std::min<size_t>(message.place.column - 1, line.size());
      const std::string_view word = line.substr(start, line.find_first_of(" [(;", start + 1) - start);
      const float left = at.x + text_extent(line.substr(0, start)).x;
      const float bottom = at.y + ImGui::GetFontSize() - 1;
      ImGui::GetWindowDrawList()->AddLine({left, bottom},
                                          {left + text_extent(word.empty() ? " " : word).x, bottom},
                                          color_of(ui, message), ui.px(2));
    }
  }

  std::string text_;
  std::deque<std::string> sent_;
  Watch<std::string> document_;
  ImGuiID field_ = 0;
};

}  // namespace

std::unique_ptr<Panel> make_loops_editor() { return std::make_unique<LoopsEditor>(); }

}  // namespace fusescope::gui
