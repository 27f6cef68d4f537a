#include "gui/widgets/history_folds.h"

#include "gui/widgets/controls.h"

namespace fusescope::gui {

/// A history with more steps opens with its kernels folded.
constexpr size_t most_unfolded_steps = 100;

void HistoryFolds::regroup(const Snapshot& snapshot) {
  groups_ = step_groups(*snapshot.analysis);
  group_of_.clear();
  for (int group = 0; std::cmp_less(group, groups_.size()); ++group) {
    for (const NodeId node : groups_[group].nodes) group_of_[node] = group;
  }
}

void HistoryFolds::follow(const Snapshot& snapshot) {
  const bool is_other_document =
      std::exchange(generation_, snapshot.document.generation) != snapshot.document.generation;
  if (is_other_document) opened_.clear();
  // The groups stay as they are while the user goes back through the steps.
  const bool is_grouped_already = !is_other_document && snapshot.current != snapshot.timeline.back() &&
                                  group_of_.contains(snapshot.timeline.back());
  const bool is_analysed_anew = analysis_.changed(snapshot.analysis);
  if (is_other_document || (is_analysed_anew && !is_grouped_already)) regroup(snapshot);
  const int kernel = snapshot.narrowed ? snapshot.narrowed->kernel : -1;
  const bool is_narrowed_anew = std::exchange(kernel_, kernel) != kernel;
  const bool has_other_rows = history_.changed(snapshot.history);
  if (take(is_stale_) || has_other_rows || is_narrowed_anew || is_analysed_anew || is_other_document)
    list(snapshot);
}

bool HistoryFolds::is_open(int group) const {
  const StepGroup& own = groups_[group];
  const auto chosen = opened_.find({own.nodes.front(), own.parent >= 0});
  if (chosen != opened_.end()) return chosen->second;
  return own.parent >= 0 || (kernel_ >= 0 && own.kernel == kernel_) ||
         group_of_.size() <= most_unfolded_steps;
}

void HistoryFolds::list(const Snapshot& snapshot) {
  lines_.clear();
  positions_.clear();
  std::vector<bool> is_headed(groups_.size());
  for (const HistoryRow& row : *snapshot.history) {
    const auto found = group_of_.find(row.id);
    const int inner = found == group_of_.end() ? -1 : found->second;
    bool is_shown = inner < 0 || kernel_ < 0 || groups_[inner].kernel < 0 || groups_[inner].kernel == kernel_;
    for (const int group : {inner < 0 ? -1 : groups_[inner].parent, inner}) {
      if (group < 0 || !is_shown) continue;
      if (!is_headed[group]) lines_.push_back({nullptr, group});
      is_headed[group] = true;
      is_shown = is_open(group);
    }
    if (is_shown || row.id == snapshot.current || row.refusal) lines_.push_back({&row});
    positions_[row.id] = lines_.size() - 1;
  }
}

void HistoryFolds::draw_heading(Ui& ui, int group, float height) {
  const StepGroup& own = groups_[group];
  const bool open = is_open(group);
  const std::string count = count_of(std::ssize(own.nodes), "step");
  const bool is_lit =
      !open && std::ranges::any_of(own.nodes, [&](NodeId node) { return ui.snapshot.highlight->has(node); });
  if (row_button(ui, cat(own.parent >= 0 ? "history/phase/" : "history/group/", own.nodes.front().value),
                 cat(own.title, ", ", count), height, {.selected = is_lit})) {
    opened_[{own.nodes.front(), own.parent >= 0}] = !open;
    is_stale_ = true;
  }
  const ImVec2 min = ImGui::GetItemRectMin();
  const float right = ImGui::GetItemRectMax().x - ui.px(4);
  float left = min.x + ui.px(own.parent >= 0 ? 30 : 19);
  paint_text({left, min.y + ui.px(3)}, ui.look.quiet, open ? "▾" : "▸");
  {
    const UseFace face(ui.look, own.parent >= 0 ? Face::Text : Face::Strong);
    left = paint_text_within({left + ui.px(13), min.y + ui.px(3)}, right, ui.look.text, own.title);
  }
  const UseFace face(ui.look, Face::Small);
  paint_text_within({left + ui.px(8), min.y + ui.px(4)}, right, ui.look.quiet, count);
}

}  // namespace fusescope::gui
