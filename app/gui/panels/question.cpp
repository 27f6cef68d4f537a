// The workspace's open question: whether to save, reload or recover.
#include "gui/actions.h"
#include "gui/panels/panels.h"
#include "gui/widgets/controls.h"

namespace fusescope::gui {

void draw_question(Ui& ui) {
  const std::optional<Question>& question = ui.snapshot.question;
  // It steps aside while the path for one of its answers is picked.
  const bool answering = !ui.outbox.empty() || ImGui::IsPopupOpen("file");
  if (question && !answering && !ImGui::IsPopupOpen("question")) ImGui::OpenPopup("question");
  if (!begin_dialog(ui, "question", question ? question->title : "", 480)) return;
  if (!question) {
    ImGui::CloseCurrentPopup();
    return ImGui::EndPopup();
  }
  paragraph(ui, question->text, ui.look.text, "question");
  ImGui::Spacing();
  ImGui::Dummy({0, 0});
  float width = -ImGui::GetStyle().ItemSpacing.x;
  for (const Question::Choice& choice : question->choices)
    width += button_width(choice.label) + ImGui::GetStyle().ItemSpacing.x;
  align_right(width);
  for (const Question::Choice& choice : question->choices) {
    const bool first = &choice == &question->choices.front();
    if (!first) ImGui::SameLine();
    // A question may appear while the user is typing something else, so no key loses work.
    const bool is_default = first && !choice.loses_work;
    const bool entered =
        ImGui::IsKeyPressed(ImGuiKey_Enter, false) || ImGui::IsKeyPressed(ImGuiKey_KeypadEnter, false);
    const bool escaped = ImGui::IsKeyPressed(ImGuiKey_Escape, false);
    const bool keyed = !ImGui::IsWindowAppearing() &&
                       ((is_default && entered) || (&choice == &question->choices.back() && escaped));
    if (!button(ui, cat("question/", choice.word), choice.label, {.primary = is_default}) && !keyed) continue;
    const Command answer = command(Action::Answer, choice.word);
    if (choice.needs_path) {
      ask_where_to_save(ui, answer);
    } else {
      ui.emit(answer);
    }
  }
  ImGui::EndPopup();
}

}  // namespace fusescope::gui
