// Asks for one line of text.
#include "gui/panels/panels.h"
#include "gui/widgets/controls.h"

namespace fusescope::gui {
namespace {

class PromptDialog final : public Panel {
 public:
  void draw(Ui& ui) override {
    if (std::optional<Prompt> prompt = take(ui.shell.prompt)) {
      prompt_ = std::move(*prompt);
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
    if (dialog_buttons(ui, "prompt", "Apply", entered)) {
      prompt_.command.arguments.push_back(prompt_.text);
      // Through the console, where a line that is refused can be recalled and mended.
      ui.submit(to_string(prompt_.command));
    }
    ImGui::EndPopup();
  }

 private:
  Prompt prompt_;
  bool focus_ = false;
  bool to_end_ = false;
};

}  // namespace

std::unique_ptr<Panel> make_prompt_dialog() { return std::make_unique<PromptDialog>(); }

}  // namespace fusescope::gui
