// The console: what was typed and answered, and a line that completes, remembers and previews.
#include <imgui_internal.h>

#include <algorithm>

#include "gui/panels/panels.h"
#include "gui/widgets/controls.h"
#include "gui/widgets/messages.h"
#include "gui/widgets/rows.h"
#include "workspace/commands/completion.h"
#include "workspace/commands/words.h"

namespace fusescope::gui {
namespace {

std::string common_prefix(const std::vector<std::string>& words) {
  std::string prefix = words.front();
  for (const std::string& word : words) prefix.erase(std::ranges::mismatch(prefix, word).in1, prefix.end());
  return prefix;
}

void draw_console_entry(Ui& ui, const ConsoleEntry& entry) {
  if (entry.kind == ConsoleEntry::Kind::Diagnostic) {
    const bool current = ui.snapshot.refusal && ui.snapshot.refusal->message == entry.diagnostic->message;
    return draw_diagnostic(ui, "console/message", *entry.diagnostic, current);
  }
  const UseFace face(ui.look, Face::Code);
  if (entry.kind == ConsoleEntry::Kind::Output)
    return paragraph(ui, entry.text, ui.look.quiet, "console/output");
  text(">", ui.look.accent);
  ImGui::SameLine();
  paragraph(ui, entry.text, ui.look.text, "console/line");
}

class ConsolePanel final : public Panel {
 public:
  void draw(Ui& ui) override {
    begin_scrolling("entries", ImGui::GetFrameHeightWithSpacing() + ui.px(1));
    draw_entries(ui);
    ImGui::EndChild();
    draw_input(ui);
  }

 private:
  void draw_entries(Ui& ui) {
    const std::vector<ConsoleEntry>& entries = *ui.snapshot.console;
    if (entries.empty()) {
      return empty_state(
          ui, "console/empty", "Type a step, an op or a command",
          "Tab completes, Up recalls, and `help` lists them all. Steps that you click show here too.");
    }
    if (entries_.changed(ui.snapshot.console)) {
      rows_.forget();
      frames_to_follow_ = 2;
    }
    ImGui::PushStyleVarY(ImGuiStyleVar_ItemSpacing, ui.px(3));
    rows_.for_each(ui, entries.size(), [&](size_t i) { draw_console_entry(ui, entries[i]); });
    if (frames_to_follow_ > 0) {
      --frames_to_follow_;
      ImGui::SetScrollHereY(1);
    }
    ImGui::PopStyleVar();
  }

  void draw_input(Ui& ui) {
    snapshot_ = &ui.snapshot;
    if (ui.shell.console_draft) {
      draft_ = take(ui.shell.console_draft);
      ui.shell.focus_console = true;
    }
    // A dialog that is closing would take the keyboard back.
    if (ui.shell.focus_console && ImGui::GetCurrentContext()->OpenPopupStack.empty()) {
      ui.shell.focus_console = false;
      ImGui::SetWindowFocus();
      ImGui::SetKeyboardFocusHere();
      to_end_ = true;
    }
    const UseFace face(ui.look, Face::Code);
    constexpr ImGuiInputTextFlags flags =
        ImGuiInputTextFlags_EnterReturnsTrue | ImGuiInputTextFlags_CallbackCompletion |
        ImGuiInputTextFlags_CallbackHistory | ImGuiInputTextFlags_CallbackAlways |
        ImGuiInputTextFlags_CallbackEdit | ImGuiInputTextFlags_EscapeClearsAll |
        ImGuiInputTextFlags_NoUndoRedo;
    const auto callback = [](ImGuiInputTextCallbackData* field) {
      static_cast<ConsolePanel*>(field->UserData)->handle(*field);
      return 0;
    };
    if (text_field(ui, "console/input", "step, op or command (Ctrl+K)", line_, -1, flags, callback, this)) {
      if (!without_outer_space(line_).empty()) ui.submit(line_);
      line_.clear();
      forget_place();
      ImGui::SetKeyboardFocusHere(-1);
    }
    if (!ImGui::IsItemActive()) return;
    ui.shell.console_is_idle = line_.empty();
    if (!line_.empty()) draw_hints(ui);
  }

  void forget_place() {
    recalled_ = 0;
    cycled_.reset();
  }

  void handle(ImGuiInputTextCallbackData& field) {
    const std::string line(field.Buf, field.BufTextLen);
    std::optional<std::string> replacement = take(draft_);
    if (field.EventFlag == ImGuiInputTextFlags_CallbackEdit) forget_place();
    if (field.EventFlag == ImGuiInputTextFlags_CallbackCompletion) replacement = completed(line);
    if (field.EventFlag == ImGuiInputTextFlags_CallbackHistory)
      replacement = recall(line, field.EventKey == ImGuiKey_UpArrow);
    if (replacement) {
      field.DeleteChars(0, field.BufTextLen);
      field.InsertChars(0, replacement->c_str());
    }
    if (take(to_end_) || replacement)
      field.CursorPos = field.SelectionStart = field.SelectionEnd = field.BufTextLen;
  }

  /// As far as the words agree; a further Tab goes through them in turn.
  std::string completed(const std::string& line) {
    if (!cycled_) completion_ = complete_line(*snapshot_, line);
    const std::vector<std::string>& words = completion_.words;
    if (words.empty()) return line;
    const std::string head = line.substr(0, completion_.start);
    if (words.size() == 1) {
      const bool goes_on = words[0].ends_with('(') || words[0].ends_with('=') || words[0].ends_with('/');
      return cat(head, words[0], goes_on ? "" : " ");
    }
    if (std::string longer = head + common_prefix(words); !cycled_ && longer.size() > line.size())
      return longer;
    cycled_ = cycled_ ? (*cycled_ + 1) % words.size() : 0;
    return head + words[*cycled_];
  }

  std::string recall(const std::string& line, bool older) {
    const std::vector<std::string>& history = snapshot_->settings->console_history;
    cycled_.reset();
    if (recalled_ == 0) unfinished_ = line;
    recalled_ = std::min(history.size(), older ? recalled_ + 1 : std::max<size_t>(recalled_, 1) - 1);
    return recalled_ == 0 ? unfinished_ : history[history.size() - recalled_];
  }

  /// Above the field: how the line goes on, and what it would do.
  void draw_hints(Ui& ui) {
    if (!cycled_ && std::exchange(hinted_, line_) != line_) completion_ = complete_line(ui.snapshot, line_);
    const Result<Command> parsed = parse_command(line_);
    const Preview* preview =
        parsed && parsed->action == Action::Step ? request_preview(ui, parsed->arguments[0]) : nullptr;
    // A line that does not parse yet is only unfinished.
    if (preview != nullptr && preview->refusal && preview->refusal->severity != Severity::Refusal)
      preview = nullptr;
    if (completion_.usage.empty() && completion_.words.empty() && preview == nullptr) return;

    const ImVec2 corner = ImGui::GetItemRectMin();
    const float width = std::max(ImGui::GetItemRectSize().x, ui.px(480));
    ImGui::SetNextWindowPos({corner.x, corner.y - ui.px(3)}, ImGuiCond_Always, {0, 1});
    ImGui::SetNextWindowSizeConstraints({width, 0}, {width, corner.y});
    ImGui::Begin("console hints", nullptr,
                 ImGuiWindowFlags_Tooltip | ImGuiWindowFlags_NoInputs | ImGuiWindowFlags_NoDecoration |
                     ImGuiWindowFlags_AlwaysAutoResize | ImGuiWindowFlags_NoFocusOnAppearing);
    if (preview != nullptr) {
      draw_preview(ui, *preview);
      ImGui::Separator();
    }
    if (!completion_.usage.empty()) paragraph(ui, completion_.usage, ui.look.quiet, "console/usage");
    constexpr size_t page = 24;
    const size_t first = cycled_.value_or(0) / page * page;
    for (size_t i = first; i < std::min(first + page, completion_.words.size()); ++i) {
      if (i > first) same_line_if_fits(button_width(completion_.words[i]));
      ImGui::PushID(static_cast<int>(i));
      button(ui, "console/completion", completion_.words[i], {.on = cycled_ == i});
      ImGui::PopID();
    }
    if (completion_.words.size() > first + page)
      text(cat("and ", completion_.words.size() - first - page, " more"), ui.look.quiet);
    ImGui::End();
  }

  Watch<std::vector<ConsoleEntry>> entries_;
  UnevenRows rows_;
  int frames_to_follow_ = 0;

  const Snapshot* snapshot_ = nullptr;  ///< For the field's callback.
  std::string line_;
  std::optional<std::string> draft_;
  bool to_end_ = false;
  Completion completion_;
  std::string hinted_;            ///< The line that `completion_` is for.
  std::optional<size_t> cycled_;  ///< The word that Tab last put in.
  size_t recalled_ = 0;           ///< How far back in the history; 0 for `unfinished_`.
  std::string unfinished_;
};

}  // namespace

std::unique_ptr<Panel> make_console_panel() { return std::make_unique<ConsolePanel>(); }

}  // namespace fusescope::gui
