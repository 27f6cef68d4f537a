// The samples, as cards.
#include "workspace/document/gallery.h"

#include "gui/panels/panels.h"
#include "gui/widgets/controls.h"

namespace fusescope::gui {
namespace {

float sample_card_height(const Ui& ui, const Sample& sample, float width) {
  return ui.px(38) + ImGui::CalcTextSize(sample.description.c_str(), nullptr, false, width - ui.px(20)).y;
}

bool sample_card(Ui& ui, const Sample& sample, ImVec2 size) {
  const std::string name = cat("gallery/", sample.name);
  const bool clicked = ImGui::InvisibleButton(name.c_str(), size);
  ui.probe.item(name, sample.description);
  const ImVec2 min = ImGui::GetItemRectMin();
  const ImVec2 max = ImGui::GetItemRectMax();
  ImDrawList* list = ImGui::GetWindowDrawList();
  list->AddRectFilled(min, max, ImGui::IsItemHovered() ? ui.look.lit() : ui.look.hover(), ui.px(5));
  const ImVec2 at(min.x + ui.px(10), min.y + ui.px(9));
  const std::string steps = count_of(sample.steps, "step");
  const float steps_left = max.x - ui.px(10) - text_extent(steps).x;
  paint_text({steps_left, at.y}, ui.look.quiet, steps);
  list->AddText(nullptr, 0, {at.x, at.y + ui.px(20)}, ui.look.quiet, sample.description.c_str(), nullptr,
                size.x - ui.px(20));
  const UseFace face(ui.look, Face::Strong);
  paint_text_within(at, steps_left, ui.look.text, sample.name);
  return clicked;
}

}  // namespace

void draw_gallery(Ui& ui) {
  if (take(ui.shell.gallery)) ImGui::OpenPopup("gallery");
  if (!begin_dialog(ui, "gallery", "Samples", 860)) return;
  paragraph(ui, "Each comes with a schedule to scrub through, step by step.", ui.look.quiet);
  ImGui::SetNextWindowSizeConstraints({0, 0}, {FLT_MAX, ImGui::GetIO().DisplaySize.y * 0.68F});
  ImGui::BeginChild("samples", {0, 0}, ImGuiChildFlags_AutoResizeY);
  const float width = (ImGui::GetContentRegionAvail().x - ImGui::GetStyle().ItemSpacing.x) / 2;
  bool opened = false;
  for (std::span<const Sample> rest = gallery(); !rest.empty();) {
    const std::span<const Sample> pair = rest.first(std::min<size_t>(2, rest.size()));
    const float height =
        std::max(sample_card_height(ui, pair.front(), width), sample_card_height(ui, pair.back(), width));
    for (const Sample& sample : pair) {
      if (&sample != &pair.front()) ImGui::SameLine();
      if (!sample_card(ui, sample, {width, height})) continue;
      ui.submit(to_string(command(Action::Sample, sample.name)));
      opened = true;
    }
    rest = rest.subspan(pair.size());
  }
  ImGui::EndChild();
  if (dialog_buttons(ui, "gallery", {}, opened)) ImGui::CloseCurrentPopup();
  ImGui::EndPopup();
}

}  // namespace fusescope::gui
