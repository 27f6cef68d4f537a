// The steps for an axis or a tensor. Those that would be refused are greyed, and say why.
#include <algorithm>

#include "gui/panels/panels.h"
#include "gui/widgets/controls.h"
#include "gui/widgets/messages.h"
#include "schedule/step.h"
#include "schedule/step_kinds.h"

namespace fusescope::gui {
namespace {

/// One heading with its steps. True if one was applied.
bool draw_step_group(Ui& ui, std::span<const SuggestedStep> group, float column) {
  ImGui::AlignTextToFramePadding();
  text(group.front().group, ui.look.quiet);
  ImGui::Indent(column);
  bool applied = false;
  for (const SuggestedStep& step : group) {
    if (&step == &group.front()) {
      ImGui::SameLine(ImGui::GetCursorPosX());
    } else {
      same_line_if_fits(button_width(step.label));
    }
    applied |= step_button(ui, cat("step/", step.step), step.label, step.step, {},
                           step.refusal ? &*step.refusal : nullptr);
  }
  if (std::ranges::all_of(group, [](const SuggestedStep& step) { return step.refusal.has_value(); })) {
    const UseFace face(ui.look, Face::Small);
    paragraph(ui, group.front().refusal->message, ui.look.quiet, "steps/reason");
  }
  ImGui::Unindent(column);
  return applied;
}

class StepMenu final : public Panel {
 public:
  void draw(Ui& ui) override {
    if (const std::optional<StepMenuRequest> request = take(ui.shell.step_menu)) open(ui, *request);
    if (!ImGui::IsPopupOpen("steps")) return;
    // The steps arrive after the menu has opened, so it is kept on screen by its last height.
    const ImVec2 screen = ImGui::GetIO().DisplaySize;
    const float width = std::min(ui.px(470), screen.x);
    ImGui::SetNextWindowPos({std::max(0.0F, std::min(anchor_.x, screen.x - width)),
                             std::max(0.0F, std::min(anchor_.y, screen.y - height_ - ui.px(6)))});
    ImGui::SetNextWindowSizeConstraints({width, 0}, {width, screen.y - ui.px(12)});
    if (!ImGui::BeginPopup("steps")) return;
    height_ = ImGui::GetWindowHeight();
    ui.probe.area("steps/menu", ImGui::GetWindowPos(),
                  {ImGui::GetWindowPos().x + width, ImGui::GetWindowPos().y + height_});
    if (ui.snapshot.analysis->schedule != schedule_ || draw_steps(ui)) ImGui::CloseCurrentPopup();
    ImGui::EndPopup();
  }

 private:
  void open(Ui& ui, const StepMenuRequest& request) {
    request_ = request;
    schedule_ = ui.snapshot.analysis->schedule;
    Command suggest = command(Action::Suggest, schedule_->tensors[request.tensor].name);
    if (request.position >= 0) suggest.arguments.push_back(cat(request.position));
    ui.emit(suggest);
    anchor_ = ImGui::IsMousePosValid() ? ImGui::GetMousePos() : ImVec2(ui.px(200), ui.px(200));
    anchor_.x += ui.px(2);
    ImGui::OpenPopup("steps");
  }

  /// True when the menu has done its work.
  bool draw_steps(Ui& ui) const {
    const std::vector<TensorRow>& rows = ui.snapshot.analysis->tensors;
    const auto row = std::ranges::find(rows, request_.tensor, &TensorRow::tensor);
    if (row == rows.end()) return true;
    const bool for_axis = request_.position >= 0;
    {
      const UseFace face(ui.look, Face::Strong);
      paragraph(ui,
                for_axis
                    ? cat(row->name, ", axis ", request_.position, ": ", row->axes[request_.position].name)
                    : row->name,
                ui.look.text, "steps/title");
    }
    bool done = false;
    if (!for_axis) {
      if (!row->plan.reason.empty()) paragraph(ui, row->plan.reason, ui.look.quiet, "steps/memory");
      for (const Fix& fix : row->plan.fixes)
        done |= step_button(ui, cat("steps/fix/", fix.step), fix.step, fix.step, fix.why);
    }
    ImGui::Separator();
    const Suggestions* suggestions = ui.snapshot.suggestions.get();
    if (suggestions == nullptr || suggestions->tensor != request_.tensor ||
        suggestions->position != request_.position) {
      text("Trying the steps…", ui.look.quiet);
      return done;
    }
    float column = 0;
    for (const SuggestedStep& step : suggestions->steps)
      column = std::max(column, text_extent(step.group).x + ui.px(12));
    ImGui::PushStyleVarX(ImGuiStyleVar_ItemSpacing, ui.px(4));
    for (std::span<const SuggestedStep> rest = suggestions->steps; !rest.empty();) {
      size_t count = 1;
      while (count < rest.size() && rest[count].group == rest.front().group) ++count;
      done |= draw_step_group(ui, rest.first(count), column);
      rest = rest.subspan(count);
    }
    ImGui::PopStyleVar();
    if (!for_axis) return done;
    ImGui::Separator();
    if (button(ui, "steps/factor", "Split by another factor…", {.flat = true})) {
      ui.draft(draft_of(steps::Split{row->name, request_.position}, 2));
      done = true;
    }
    ImGui::SameLine();
    if (button(ui, "steps/rename", "Rename…", {.flat = true})) {
      ui.draft(draft_of(steps::RenameAxis{row->name, request_.position}, 2));
      done = true;
    }
    ImGui::SameLine();
    if (button(ui, "steps/tensor", "Steps for the whole tensor…", {.flat = true}))
      ui.shell.step_menu = {request_.tensor};
    return done;
  }

  StepMenuRequest request_;
  std::shared_ptr<const Schedule> schedule_;  ///< Whose ids the request uses.
  ImVec2 anchor_;
  float height_ = 0;
};

}  // namespace

std::unique_ptr<Panel> make_step_menu() { return std::make_unique<StepMenu>(); }

}  // namespace fusescope::gui
