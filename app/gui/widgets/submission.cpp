#include "gui/widgets/submission.h"

#include "gui/widgets/messages.h"
#include "workspace/commands/words.h"

namespace fusescope::gui {

bool Submission::send(Ui& ui, std::string line) {
  if (console_) return false;
  await(ui.snapshot, line);
  ui.submit(std::move(line));
  return true;
}

void Submission::await(const Snapshot& snapshot, std::string_view line) {
  line_ = without_outer_space(line);
  console_ = snapshot.console;
  generation_ = snapshot.document.generation;
}

/// The console echoes a line together with what it has to say of it.
bool Submission::take_answer(const Snapshot& snapshot) {
  if (!console_ || console_ == snapshot.console) return false;
  std::shared_ptr<const Diagnostic> refusal;
  for (auto entry = snapshot.console->rbegin(); entry != snapshot.console->rend(); ++entry) {
    if (entry->diagnostic && entry->diagnostic->severity != Severity::Note) refusal = entry->diagnostic;
    if (entry->kind != ConsoleEntry::Kind::Input || entry->text != line_) continue;
    // A file opens even if some of its steps are refused.
    refusal_ = snapshot.document.generation == generation_ ? refusal : nullptr;
    console_ = nullptr;
    return true;
  }
  return false;
}

bool Submission::follow(Ui& ui, std::string_view name) {
  const bool answered = take_answer(ui.snapshot);
  if (answered && !refusal_) ImGui::CloseCurrentPopup();
  if (!refusal_) return false;
  const size_t asked = ui.outbox.size();
  draw_diagnostic(ui, name, *refusal_, false);
  // A fix that is pressed takes the line's place.
  if (ui.outbox.size() > asked) await(ui.snapshot, std::get<std::string>(ui.outbox.back()));
  return answered;
}

}  // namespace fusescope::gui
