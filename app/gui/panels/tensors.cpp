// Each tensor with its loop axes as chips: click to select, drag to reorder, right-click for steps.
#include <imgui_internal.h>

#include <algorithm>

#include "fusion/matrix_axes.h"
#include "gui/actions.h"
#include "gui/panels/panels.h"
#include "gui/widgets/chips.h"
#include "gui/widgets/controls.h"
#include "gui/widgets/messages.h"
#include "gui/widgets/rows.h"
#include "schedule/step.h"
#include "viz/tensor_text.h"
#include "workspace/views/suggest.h"

namespace fusescope::gui {
namespace {

void draw_axis_tip(Ui& ui, const TensorRow& row, size_t position) {
  const AxisChip& chip = row.axes[position];
  const Look& look = ui.look;
  const std::string value = cat(chip.value);
  paragraph(ui,
            cat(chip.name, ": ", chip.extent, chip.value > 0 && value != chip.extent ? " = " + value : ""),
            look.text);
  if (row.is_input)
    return paragraph(ui, "An input has no loops. Schedule its readers, or a copy from cache_after.",
                     look.quiet);
  const Schedule& schedule = *ui.snapshot.analysis->schedule;
  paragraph(ui, viz::axis_story(schedule, viz::domain_of(schedule, row.tensor), chip.loop.axis), look.quiet);
  std::vector<std::string_view> traits = {name_of(chip.loop.parallel)};
  if (chip.reduction) traits.emplace_back("reduced");
  if (chip.loop.inlined) traits.emplace_back("shared with its readers");
  if (chip.loop.promoted) traits.emplace_back("promoted to a reader's extent");
  if (chip.loop.halo) traits.emplace_back("grown by a halo");
  paragraph(ui, join(traits, ", "), look.ink(tone_of(chip.loop.parallel)));
  paragraph(ui, "Right-click for steps. Drag to reorder.", look.quiet);
}

/// While a chip is dragged: marks where it would land, previews that, and applies it on release.
void follow_drag(Ui& ui, const TensorRow& row, size_t dragged, const std::vector<ImRect>& chips) {
  const ImVec2 mouse = ImGui::GetMousePos();
  const auto distance = [&](const ImRect& chip) {
    const ImVec2 nearest = ImClamp(mouse, chip.Min, chip.Max);
    return std::hypot(nearest.x - mouse.x, nearest.y - mouse.y);
  };
  const auto target = std::ranges::min_element(chips, {}, distance);
  const auto to = static_cast<size_t>(target - chips.begin());
  ImGui::SetMouseCursor(ImGuiMouseCursor_Hand);
  ImDrawList* list = ImGui::GetWindowDrawList();
  list->AddRectFilled(chips[dragged].Min, chips[dragged].Max, with_alpha(ui.look.pane, 0.6F));
  if (to == dragged || distance(*target) > ui.px(40)) return;
  const std::string step = to_string(moving_axis(*ui.snapshot.analysis->schedule, row.tensor, dragged, to));
  if (!ImGui::IsMouseDown(ImGuiMouseButton_Left)) return ui.submit(step);
  const float x = to < dragged ? target->Min.x - ui.px(2) : target->Max.x + ui.px(2);
  list->AddLine({x, target->Min.y - ui.px(2)}, {x, target->Max.y + ui.px(2)}, ui.look.accent, ui.px(3));
  if (!ImGui::BeginTooltip()) return;
  paragraph(ui, step, ui.look.text);
  if (const Preview* preview = request_preview(ui, step)) draw_preview(ui, *preview);
  ImGui::EndTooltip();
}

void draw_chips(Ui& ui, const TensorRow& row) {
  std::vector<ImRect> chips;
  std::optional<size_t> dragged;
  for (size_t position = 0; position < row.axes.size(); ++position) {
    const Origin origin{.tensor = row.tensor, .axis = row.axes[position].loop.axis};
    const WidgetState state{.selected = ui.snapshot.highlight->has(origin),
                            .changed = row.axes[position].changed,
                            .faulty = ui.is_at_fault(origin)};
    const bool clicked = axis_chip(ui, cat("axis/", row.name, '/', position), row, position, state);
    chips.emplace_back(ImGui::GetItemRectMin(), ImGui::GetItemRectMax());
    const bool held = ImGui::IsItemActive() || ImGui::IsItemDeactivated();
    if (held && !row.is_input && ImGui::IsMouseDragPastThreshold(ImGuiMouseButton_Left)) {
      dragged = position;
    } else if (clicked) {
      ui.select(Selection::of(origin));
    }
    if (item_right_clicked())
      ui.shell.step_menu = {row.tensor, row.is_input ? -1 : static_cast<int>(position)};
    if (begin_item_tip()) {
      draw_axis_tip(ui, row, position);
      ImGui::EndTooltip();
    }
  }
  if (dragged) follow_drag(ui, row, *dragged, chips);
}

void draw_tensor_heading(Ui& ui, const TensorRow& row) {
  const Look& look = ui.look;
  const std::string name = cat("tensor/", row.name);
  const std::string_view storage = storage_word(row);
  const float tag_room = storage.empty() ? 0 : tag_width(ui, storage) + ui.px(8);
  const ImVec2 size(std::max(1.0F, ImGui::GetContentRegionAvail().x - tag_room - ui.px(4)),
                    ImGui::GetTextLineHeight());
  const Origin origin{.tensor = row.tensor};
  if (ImGui::InvisibleButton("heading", size)) ui.select(Selection::of(origin));
  const bool faulty = ui.is_at_fault(origin);
  ui.probe.item(name, row.definition, {.selected = ui.snapshot.highlight->has(row.tensor), .faulty = faulty});
  if (item_right_clicked()) ui.shell.step_menu = {row.tensor};
  item_tip(ui, cat(row.name, ": ", row.type, row.is_input ? "" : cat(" = ", row.definition),
                   "\nRight-click for steps."));
  ImVec2 at = ImGui::GetItemRectMin();
  const float right = ImGui::GetItemRectMax().x;
  {
    const UseFace face(look, Face::Strong);
    at.x = paint_text_within(at, right, faulty ? look.bad : look.text, row.name) + ui.px(6);
  }
  paint_text_within(at, right, look.quiet, row.is_input ? row.type : cat("= ", row.definition));
  if (storage.empty()) return;
  ImGui::SameLine(0, ui.px(8));
  tag(ui, cat(name, "/memory"), storage, row.folded ? Tone::Plain : tone_of(row.plan.memory));
  if (ImGui::IsItemClicked() || item_right_clicked()) ui.shell.step_menu = {row.tensor};
  std::string why = row.plan.reason;
  for (const Fix& fix : row.plan.fixes) why += cat("\n", fix.step, ": ", fix.why);
  item_tip(ui, why);
}

void draw_matrix_axes(Ui& ui, const TensorRow& row) {
  const std::optional<MatrixAxes> roles = matrix_axes(*ui.snapshot.analysis->schedule->fusion, row.tensor);
  if (!roles) return;
  paragraph(ui, to_string(*roles), ui.look.quiet, cat("tensor/", row.name, "/roles"));
  item_tip(ui, cat("The operands lie as ", memory_text(roles->layout),
                   ".\nThe numbers are the positions of the axes before any step."));
}

void draw_tensor(Ui& ui, const TensorRow& row) {
  const ImVec2 corner = ImGui::GetCursorScreenPos();
  const float right = corner.x + ImGui::GetContentRegionAvail().x;
  ImDrawList* list = ImGui::GetWindowDrawList();
  // The row's height is known only afterwards, so its background goes to a layer below.
  const bool lit = ui.snapshot.highlight->has(row.tensor);
  if (lit) {
    list->ChannelsSplit(2);
    list->ChannelsSetCurrent(1);
  }
  ImGui::Dummy({0, 0});
  ImGui::Indent(ui.px(5));
  draw_tensor_heading(ui, row);
  draw_matrix_axes(ui, row);
  if (!row.folded) draw_chips(ui, row);
  if (const std::string loops = viz::loops_text(*ui.snapshot.analysis->schedule, row.tensor); !loops.empty())
    paragraph(ui, loops, ui.look.quiet, cat("tensor/", row.name, "/loops"));
  ImGui::Unindent(ui.px(5));
  ImGui::Dummy({0, 0});
  if (!lit) return;
  list->ChannelsSetCurrent(0);
  list->AddRectFilled(corner, {right, ImGui::GetItemRectMax().y}, with_alpha(ui.look.accent, 0.13F),
                      ui.px(4));
  list->ChannelsMerge();
}

class TensorsPanel final : public Panel {
 public:
  void draw(Ui& ui) override {
    const std::vector<TensorRow>& tensors = ui.snapshot.analysis->tensors;
    if (tensors.empty()) {
      return empty_state(ui, "tensors/empty", "No tensors yet",
                         "Add an input and some ops under Ops, or open a sample with Ctrl+G.");
    }
    constexpr size_t few = 12;
    if (tensors.size() <= few) {
      filter_.clear();
    } else if (text_field(ui, "tensors/filter", "Filter by name", filter_, -1)) {
      rows_.forget();
    }
    std::vector<const TensorRow*> shown;
    for (const TensorRow& row : tensors) {
      if (ui.snapshot.narrowed && !ui.snapshot.narrowed->tensors[row.tensor]) continue;
      if (filter_.empty() || find_ignoring_case(row.name, filter_) != std::string_view::npos)
        shown.push_back(&row);
    }
    const bool is_narrowed_anew = narrowed_.changed(ui.snapshot.narrowed);
    const bool rescheduled = analysis_.changed(ui.snapshot.analysis) || is_narrowed_anew;
    if (rescheduled) rows_.forget();
    if (highlight_.changed(ui.snapshot.highlight) || rescheduled) wanted_ = what_to_reveal(ui, shown);
    // Rows are measured in the frame after a change, and only then can one be scrolled to.
    if (!rescheduled && wanted_) rows_.reveal(*take(wanted_));

    begin_scrolling("rows");
    ImGui::PushStyleVarY(ImGuiStyleVar_ItemSpacing, ui.px(3));
    rows_.for_each(ui, shown.size(), [&](size_t i) { draw_tensor(ui, *shown[i]); });
    ImGui::PopStyleVar();
    ImGui::EndChild();
  }

 private:
  /// The selected tensor; else the only one that the last step changed.
  static std::optional<size_t> what_to_reveal(const Ui& ui, const std::vector<const TensorRow*>& shown) {
    std::vector<size_t> lit;
    std::vector<size_t> changed;
    for (size_t i = 0; i < shown.size(); ++i) {
      if (shown[i]->tensor == ui.snapshot.selection.tensor) return i;
      if (ui.snapshot.highlight->has(shown[i]->tensor)) lit.push_back(i);
      if (std::ranges::any_of(shown[i]->axes, &AxisChip::changed)) changed.push_back(i);
    }
    // A line lights what it reads too, and readers come last.
    if (lit.size() == 1 || (!lit.empty() && ui.snapshot.selection.kind == Selection::Kind::Line))
      return lit.back();
    return changed.size() == 1 ? std::optional(changed.front()) : std::nullopt;
  }

  std::string filter_;
  UnevenRows rows_;
  std::optional<size_t> wanted_;
  Watch<Analysis> analysis_;
  Watch<Narrowing> narrowed_;
  Watch<Highlight> highlight_;
};

}  // namespace

std::unique_ptr<Panel> make_tensors_panel() { return std::make_unique<TensorsPanel>(); }

}  // namespace fusescope::gui
