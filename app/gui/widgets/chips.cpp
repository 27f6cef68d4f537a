#include "gui/widgets/chips.h"

#include "gui/widgets/controls.h"

namespace fusescope::gui {
namespace {

std::string_view short_name(Parallel type) {
  switch (type) {
    case Parallel::Serial: return "";
    case Parallel::Vectorize: return "vec";
    case Parallel::MisalignedVectorize: return "mvec";
    default: return name_of(type);
  }
}

// "TIDx Σ N.o 256". The axis's number stands before it, in a cap of its own.
std::string chip_label(const AxisChip& chip) {
  std::string label(short_name(chip.loop.parallel));
  if (!label.empty()) label += ' ';
  if (chip.reduction) label += "Σ ";
  const std::string extent = chip.value > 0 ? cat(chip.value) : chip.extent;
  label += chip.name == extent ? extent : cat(chip.name, ' ', extent);
  if (chip.loop.halo) label += " +halo";
  return label;
}

void paint_inline_bar(const Ui& ui, float x, float top, float bottom) {
  ImGui::GetWindowDrawList()->AddRectFilled({x - ui.px(1), top - ui.px(1)}, {x + ui.px(1), bottom + ui.px(1)},
                                            ui.look.text);
}

}  // namespace

bool axis_chip(Ui& ui, std::string_view name, const TensorRow& row, size_t position, WidgetState state) {
  const Look& look = ui.look;
  const UseFace face(look, Face::Small);
  const AxisChip& chip = row.axes[position];
  const std::string number = row.is_input ? "" : cat(position);
  const std::string label = chip_label(chip);
  const ImVec2 padding(ui.px(4), ui.px(2));
  const float cap = number.empty() ? 0 : text_extent(number).x + ui.px(7);
  const float width = cap + text_extent(label).x + 2 * padding.x;
  const bool last_inlined = static_cast<int>(position) + 1 == row.inline_position;
  const float bar = last_inlined ? ui.px(6) : 0;

  ImGui::PushStyleVarX(ImGuiStyleVar_ItemSpacing, ui.px(4));
  if (position > 0) same_line_if_fits(width + bar);
  ImGui::PopStyleVar();
  const bool pressed = ImGui::InvisibleButton(cat("##", name).c_str(),
                                              {width + bar, ImGui::GetTextLineHeight() + 2 * padding.y});
  ui.probe.item(name, label, state);

  const ImVec2 min = ImGui::GetItemRectMin();
  const ImVec2 max(min.x + width, ImGui::GetItemRectMax().y);
  const Tone tone = tone_of(chip.loop.parallel);
  ImDrawList* list = ImGui::GetWindowDrawList();
  const float rounding = ui.px(4);
  list->AddRectFilled(min, max, mix(look.fill(tone), look.text, ImGui::IsItemHovered() ? 0.1F : 0), rounding);
  if (cap > 0)
    list->AddRectFilled(min, {min.x + cap, max.y}, with_alpha(look.line(tone), 0.3F), rounding,
                        ImDrawFlags_RoundCornersLeft);
  // The chip that was clicked is filled; those that only belong with it are outlined.
  const Selection& selection = ui.snapshot.selection;
  const bool chosen = state.selected && selection.tensor == row.tensor && selection.axis == chip.loop.axis;
  const ImU32 ink = chosen ? look.on_accent : look.ink(tone);
  if (chosen) {
    list->AddRectFilled(min, max, look.accent, rounding);
    ui.probe.item("chosen_axis", name);
  }
  if (state.faulty || state.selected) {
    list->AddRect(min, max, state.faulty ? look.line(Tone::Bad) : look.accent, rounding, 0, ui.px(2.5F));
  } else {
    list->AddRect(min, max, with_alpha(look.line(tone), 0.7F), rounding);
  }
  if (state.changed) list->AddCircleFilled({max.x - ui.px(1), min.y + ui.px(1)}, ui.px(3), look.changed);
  if (last_inlined) paint_inline_bar(ui, max.x + ui.px(5), min.y, max.y);
  paint_text({min.x + padding.x, min.y + padding.y}, ink, number);
  paint_text({min.x + cap + padding.x, min.y + padding.y}, ink, label);
  return pressed;
}

std::string_view storage_word(const TensorRow& row) {
  if (row.is_input) return "input";
  if (row.folded) return "folded";
  if (row.is_output) return "output";
  return row.plan.memory == Memory::Auto ? "" : name_of(row.plan.memory);
}

float tag_width(const Ui& ui, std::string_view label) {
  const UseFace face(ui.look, Face::Small);
  return text_extent(label).x + ui.px(14);
}

void tag(Ui& ui, std::string_view name, std::string_view label, Tone tone) {
  const float height = ImGui::GetTextLineHeight();
  ImGui::InvisibleButton(cat("##", name).c_str(), {tag_width(ui, label), height});
  ui.probe.item(name, label);
  const UseFace face(ui.look, Face::Small);
  const ImVec2 min = ImGui::GetItemRectMin();
  const ImVec2 max = ImGui::GetItemRectMax();
  ImGui::GetWindowDrawList()->AddRectFilled({min.x, min.y - ui.px(1)}, {max.x, max.y + ui.px(1)},
                                            ui.look.fill(tone), height);
  paint_text({min.x + ui.px(7), min.y}, ui.look.ink(tone), label);
}

}  // namespace fusescope::gui
