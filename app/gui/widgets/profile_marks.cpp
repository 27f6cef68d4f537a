#include "gui/widgets/profile_marks.h"

#include <algorithm>

#include "driver/profile.h"
#include "gui/widgets/controls.h"
#include "gui/widgets/messages.h"

namespace fusescope::gui {
namespace {

void explain_counts(Ui& ui, const InstructionCounts& counts, double share) {
  const UseFace face(ui.look, Face::Text);
  paragraph(ui, cat(percent_text(share), " of the samples of warps were here"), ui.look.text);
  if (counts.samples() > 0) paragraph(ui, stalls_text(counts, 5), ui.look.quiet);
  paragraph(ui, counts_text(counts), ui.look.quiet, "profile/counts");
}

}  // namespace

const ProfiledCode* profiled_code(const Snapshot& snapshot, const CodeView& view) {
  if (!snapshot.profile) return nullptr;
  const ProfiledCode& code = view.kind == CodeKind::Sass ? snapshot.profile->sass : snapshot.profile->cuda;
  return code.text == view.listing.text ? &code : nullptr;
}

void draw_profile_button(Ui& ui, std::string_view view) {
  same_line_if_fits(button_width("Profile"));
  if (button(ui, cat(view, "/profile"), "Profile",
             {.tip = "Run under Nsight Compute, and show where warps wait"}))
    ui.submit(to_string(command(Action::Profile)));
}

void draw_profile_summary(Ui& ui, std::string_view view) {
  const UseFace face(ui.look, Face::Small);
  const Profile& profile = *ui.snapshot.profile;
  const auto busiest = std::ranges::max_element(profile.kernels, {},
                                                [](const KernelProfile& kernel) { return kernel.samples; });
  paragraph(ui, cat(profile.kernels.size() > 1 ? busiest->name + ": " : "", counters_text(*busiest)),
            ui.look.quiet, cat(view, "/counters"));
  if (!begin_item_tip()) return;
  paragraph(ui, cat("By Nsight Compute on ", profile.card), ui.look.text);
  for (const KernelProfile& kernel : profile.kernels)
    paragraph(ui,
              cat(kernel.name, ": ", counters_text(kernel), ". Warps: ", stalls_text(kernel.total(), 4), '.'),
              ui.look.quiet);
  ImGui::EndTooltip();
}

float profile_column_width() { return text_extent("100%__").x; }

void draw_line_profile(Ui& ui, std::string_view view, const ProfiledCode& code, int line, ImVec2 min,
                       ImVec2 max) {
  constexpr double least_explained_share = 0.02;
  const InstructionCounts& counts = code.lines[line - 1];
  if (counts.executed == 0 && counts.samples() == 0) return;
  const double share = ui.snapshot.profile->share_of(counts);
  const float width = profile_column_width();
  const ImVec2 end(min.x + width - ui.px(10), max.y);
  const bool is_hot = share >= least_explained_share;
  const std::string figure = share < 0.001 ? "·" : percent_text(share);
  ImDrawList* list = ImGui::GetWindowDrawList();
  list->AddRectFilled(min, end, with_alpha(ui.look.warning, std::min(static_cast<float>(share), 0.4F)),
                      ui.px(2));
  paint_text({end.x - text_extent(figure).x, min.y}, is_hot ? ui.look.text : ui.look.quiet, figure);
  ui.probe.area(cat(view, "/stalls/", line), min, end, cat(figure, ' ', stalls_text(counts, 2)));
  if (ImGui::IsItemHovered() && ImGui::IsMouseHoveringRect(min, end) && ImGui::BeginTooltip()) {
    explain_counts(ui, counts, share);
    ImGui::EndTooltip();
  }
  if (!is_hot) return;
  const UseFace face(ui.look, Face::Small);
  const std::string why = counts.ranked_stalls().front().first;
  const float right = list->GetClipRectMax().x;
  const ImVec2 at(right - text_extent(why).x - ui.px(8), min.y);
  list->AddRectFilled(at, {right, max.y}, mix(ui.look.pane, ui.look.warning, 0.25F), ui.px(3));
  paint_text({at.x + ui.px(4), at.y + (max.y - min.y - ImGui::GetTextLineHeight()) / 2}, ui.look.text, why);
}

int hottest_line(const ProfiledCode& code) {
  // A function's line may tie with its call, which comes later.
  int hottest = 0;
  for (int line = 1; line <= std::ssize(code.lines); ++line) {
    if (hottest == 0 || code.lines[line - 1].samples() >= code.lines[hottest - 1].samples()) hottest = line;
  }
  return hottest;
}

}  // namespace fusescope::gui
