// Asks for one line of text.
#include "gui/panels/panels.h"
#include "gui/widgets/controls.h"
#include "gui/widgets/submission.h"

namespace fusescope::gui {
namespace {

class PromptDialog final : public Panel {
 public:
  void draw(Ui& ui) override {
    if (std::optional<Prompt> prompt = take(ui.shell.prompt)) {
      prompt_ = std::move(*prompt);
      submission_ = {};
      focus_ = true;
      // Text that ends in a space is the start of a line, and is to be continued, not replaced.
      to_end_ = prompt_.text.ends_with(' ');
      ImGui::OpenPopup("prompt");
    }
    if (!begin_dialog(ui, "prompt", prompt_.title, 560)) return;
    // A double click opens it with the button still down, which would take the focus away.
    if (!ImGui::IsAnyMouseDown() && take(focus_)) ImGui::SetKeyboardFocusHere();
    const auto place_cursor = [](ImGuiInputTextCallbackData* field) {
      if (take(*static_cast<bool*>(field->UserData)))
        field->CursorPos = field->SelectionStart = field->SelectionEnd = field->BufTextLen;
      return 0;
    };
    bool entered = false;
    {
      const UseFace face(ui.look, Face::Code);
      entered = text_field(ui, "prompt/text", "", prompt_.text, -1,
                           ImGuiInputTextFlags_EnterReturnsTrue | ImGuiInputTextFlags_CallbackAlways,
                           place_cursor, &to_end_);
    }
    paragraph(ui, prompt_.hint, ui.look.quiet);
    if (submission_.follow(ui, "prompt/error")) focus_ = to_end_ = true;
    if (dialog_buttons(ui, "prompt", "Apply", entered)) {
      Command whole = prompt_.command;
      whole.arguments.push_back(prompt_.text);
      submission_.send(ui, to_string(whole));
    }
    ImGui::EndPopup();
  }

 private:
  Prompt prompt_;
  Submission submission_;
  bool focus_ = false;
  bool to_end_ = false;
};

}  // namespace

std::unique_ptr<Panel> make_prompt_dialog() { return std::make_unique<PromptDialog>(); }

}  // namespace fusescope::gui
