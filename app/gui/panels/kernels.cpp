// The current schedule, kernel by kernel.
#include <algorithm>

#include "analysis/cost/estimate.h"
#include "gui/panels/panels.h"
#include "gui/widgets/controls.h"
#include "gui/widgets/messages.h"

namespace fusescope::gui {
namespace {

void draw_time_share(Ui& ui, const HistoryRow& row, const std::string& kernel) {
  const std::vector<KernelTime>& times = row.timing->kernels;
  const auto own = std::ranges::find(times, kernel, &KernelTime::name);
  if (own == times.end()) return;
  double total = 0;
  for (const KernelTime& time : times) total += time.median_us;
  const double share = total > 0 ? own->median_us / total : 0;
  const std::string label = cat(marked_time(own->median_us, row.staleness), ", ", percent_text(share));
  ImGui::Dummy({ImGui::GetContentRegionAvail().x, ImGui::GetFrameHeight()});
  ui.probe.item("kernel/time", label);
  item_tip(ui, cat("Timed on its own, ", timing_source_text(row)));
  const ImVec2 min = ImGui::GetItemRectMin();
  const ImVec2 max = ImGui::GetItemRectMax();
  ImDrawList* list = ImGui::GetWindowDrawList();
  list->AddRectFilled(min, max, ui.look.hover(), ui.px(3));
  list->AddRectFilled(min, {min.x + (max.x - min.x) * static_cast<float>(share), max.y},
                      with_alpha(ui.look.accent, 0.4F), ui.px(3));
  paint_text({min.x + ui.px(7), min.y + ui.px(3)}, ui.look.text, label);
}

class KernelsPanel final : public Panel {
 public:
  void draw(Ui& ui) override {
    const HistoryRow& row = ui.current_row();
    if (row.facts->verdict == Verdict::Broken)
      return empty_state(ui, "kernels/empty", "Broken on purpose", "Restore the kernel to see what it uses.");
    if (row.facts->kernels.empty()) {
      return empty_state(ui, "kernels/empty", "No kernels to list",
                         row.facts->verdict == Verdict::Pending ? "This step has not been compiled yet."
                                                                : "See Problems for why.");
    }
    for (const KernelFacts& kernel : row.facts->kernels) {
      const Narrowing* const narrowed = ui.snapshot.narrowed.get();
      if (narrowed != nullptr && &kernel - row.facts->kernels.data() != narrowed->kernel) continue;
      if (narrowed == nullptr && &kernel != &row.facts->kernels.front()) ImGui::Separator();
      {
        const UseFace face(ui.look, Face::Strong);
        paragraph(ui, kernel.name, ui.look.text, "kernel/name");
      }
      same_line_if_fits(text_extent(kernel.launch).x);
      paragraph(ui, kernel.launch, ui.look.quiet, "kernel/launch");
      const Resources& used = kernel.resources;
      paragraph(ui,
                cat(count_of(used.registers, "register"), ", ", byte_count(used.shared_bytes), " shared, ",
                    percent_text(used.occupancy), " occupancy",
                    used.spill_bytes > 0 ? cat(", ", byte_count(used.spill_bytes), " spilled") : ""),
                used.spill_bytes > 0 ? ui.look.warning : ui.look.quiet, "kernel/resources");
      if (row.timing && !row.timing_is_outdated()) draw_time_share(ui, row, kernel.name);
      if (!row.facts->estimate) continue;
      const KernelEstimate& estimate = row.facts->estimate->kernels[&kernel - row.facts->kernels.data()];
      paragraph(ui,
                cat("Estimate: ", estimated_duration_text(estimate.time_us), ", bound by ",
                    words_for(estimate.bottleneck), ": ", estimate.why),
                ui.look.quiet, "kernel/estimate");
    }
  }
};

}  // namespace

std::unique_ptr<Panel> make_kernels_panel() { return std::make_unique<KernelsPanel>(); }

}  // namespace fusescope::gui
