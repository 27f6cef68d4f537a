// What stands against the current schedule, with fixes as buttons.
#include <algorithm>

#include "gui/actions.h"
#include "gui/panels/panels.h"
#include "gui/widgets/controls.h"
#include "gui/widgets/messages.h"
#include "gui/widgets/rows.h"

namespace fusescope::gui {
namespace {

class ProblemsPanel final : public Panel {
 public:
  void draw(Ui& ui) override {
    const Snapshot& snapshot = ui.snapshot;
    std::vector<const Diagnostic*> all;
    if (snapshot.refusal) all.push_back(snapshot.refusal.get());
    const auto add = [&](const Diagnostic& diagnostic) {
      if (!std::ranges::contains(all, diagnostic.message, &Diagnostic::message)) all.push_back(&diagnostic);
    };
    std::ranges::for_each(snapshot.analysis->problems, add);
    std::ranges::for_each(ui.current_row().facts->diagnostics, add);
    std::vector<const HistoryRow*> stale;
    for (const HistoryRow& row : *snapshot.history) {
      if (row.on_path && row.refusal) stale.push_back(&row);
    }
    std::ranges::for_each(snapshot.analysis->notes, add);
    if (all.empty() && stale.empty()) {
      return empty_state(ui, "problems/empty", "No problems",
                         "What keeps a schedule from launching shows here, with the steps that would help.");
    }
    if (std::exchange(version_, snapshot.version) != snapshot.version) rows_.forget();
    rows_.for_each(ui, stale.size() + all.size(), [&](size_t i) {
      if (i < stale.size()) {
        draw_stale_step(ui, *stale[i]);
      } else {
        draw_diagnostic(ui, "problem", *all[i - stale.size()], true);
      }
      ImGui::Spacing();
    });
  }

 private:
  static void draw_stale_step(Ui& ui, const HistoryRow& row) {
    draw_diagnostic(ui, "problem",
                    {.severity = Severity::Problem,
                     .message = cat("`", row.step, "` no longer applies, and is skipped"),
                     .notes = {row.refusal->message}},
                    false);
    if (button(ui, "problem/edit", "Edit the step…")) ask_to_edit_step(ui, row);
    ImGui::SameLine();
    if (button(ui, "problem/delete", "Delete the step"))
      ui.submit(to_string(command(Action::DeleteStep, row.id.value)));
  }

  UnevenRows rows_;
  uint64_t version_ = 0;
};

}  // namespace

std::unique_ptr<Panel> make_problems_panel() { return std::make_unique<ProblemsPanel>(); }

}  // namespace fusescope::gui
