#include "gui/widgets/messages.h"

#include <algorithm>

#include "analysis/cost/estimate.h"
#include "gui/widgets/chips.h"
#include "gui/widgets/controls.h"

namespace fusescope::gui {
namespace {

std::string place_text(const Place& place) {
  std::string where = place.file;
  if (place.line > 0) where += cat(where.empty() ? "line " : ":", place.line);
  if (place.line > 0 && place.column > 0) where += cat(':', place.column);
  if (!place.path.empty()) where += cat(where.empty() ? "" : ", ", place.path);
  return where;
}

void draw_preview_row(Ui& ui, const TensorRow& row) {
  {
    const UseFace face(ui.look, Face::Strong);
    text(row.name, ui.look.text);
  }
  if (const std::string_view word = storage_word(row); !word.empty()) {
    ImGui::SameLine();
    tag(ui, cat("preview/", row.name, "/memory"), word, tone_of(row.plan.memory));
  }
  for (size_t position = 0; position < row.axes.size() && !row.folded; ++position) {
    axis_chip(ui, cat("preview/", row.name, '/', position), row, position,
              {.changed = row.axes[position].changed});
  }
}

}  // namespace

ImU32 severity_color(const Look& look, Severity severity) {
  switch (severity) {
    case Severity::Note: return look.quiet;
    case Severity::Problem:
    case Severity::Unavailable: return look.warning;
    default: return look.bad;
  }
}

void draw_diagnostic(Ui& ui, std::string_view name, const Diagnostic& diagnostic, bool current) {
  const UseFace face(ui.look, Face::Text);
  const ImU32 color = severity_color(ui.look, diagnostic.severity);
  const ImVec2 corner = ImGui::GetCursorScreenPos();
  ImGui::Indent(ui.px(10));
  paragraph(ui, cat(name_of(diagnostic.severity), ": ", diagnostic.message), color, name);
  if (current && !diagnostic.highlights.empty() && ImGui::IsItemHovered()) {
    ImGui::SetMouseCursor(ImGuiMouseCursor_Hand);
    if (ImGui::IsMouseClicked(ImGuiMouseButton_Left)) ui.select(Selection::of(diagnostic.highlights.front()));
  }
  if (const std::string place = place_text(diagnostic.place); !place.empty()) {
    paragraph(ui, cat("at ", place), ui.look.quiet, name);
  }
  for (const std::string& note : diagnostic.notes) paragraph(ui, note, ui.look.quiet, name);
  for (const Fix& fix : diagnostic.fixes) {
    ImGui::PushID(&fix);
    step_button(ui, cat(name, "/fix"), fix.step, fix.step);
    ImGui::PopID();
    if (fix.why.empty()) continue;
    same_line_if_fits(std::min(text_extent(fix.why).x, ui.px(160)));
    paragraph(ui, fix.why, ui.look.quiet);
  }
  ImGui::Unindent(ui.px(10));
  const float bottom = ImGui::GetCursorScreenPos().y - ImGui::GetStyle().ItemSpacing.y;
  ImGui::GetWindowDrawList()->AddRectFilled(corner, {corner.x + ui.px(3), bottom}, color, ui.px(1));
}

bool step_button(Ui& ui, std::string_view name, std::string_view label, const std::string& step,
                 std::string_view why, const Diagnostic* refusal) {
  const bool pressed = button(ui, name, label, {.enabled = refusal == nullptr});
  if (pressed) ui.submit(step);
  if (!begin_item_tip()) return pressed;
  {
    const UseFace face(ui.look, Face::Code);
    paragraph(ui, step, ui.look.text);
  }
  if (!why.empty()) paragraph(ui, why, ui.look.quiet);
  if (refusal != nullptr) {
    paragraph(ui, refusal->message, ui.look.bad);
  } else if (const Result<Command> line = parse_command(step); line && line->action == Action::Step) {
    if (const Preview* preview = request_preview(ui, step)) draw_preview(ui, *preview);
  }
  ImGui::EndTooltip();
  return pressed;
}

const Preview* request_preview(Ui& ui, const std::string& step) {
  ui.preview = step;
  const Preview* preview = ui.snapshot.preview.get();
  return preview != nullptr && preview->step == step ? preview : nullptr;
}

void draw_preview(Ui& ui, const Preview& preview) {
  const UseFace face(ui.look, Face::Text);
  if (preview.refusal) {
    paragraph(ui, preview.refusal->message, ui.look.bad, "preview");
    return;
  }
  constexpr size_t most_rows = 6;
  // A tooltip is as wide as its contents, so chips need a width to wrap at.
  ImGui::Dummy({ui.px(preview.tensors.empty() ? 0 : 400), 0});
  for (size_t row = 0; row < std::min(most_rows, preview.tensors.size()); ++row)
    draw_preview_row(ui, preview.tensors[row]);
  if (preview.tensors.size() > most_rows) {
    paragraph(ui,
              cat("and ", count_of(static_cast<int64_t>(preview.tensors.size() - most_rows), "more tensor")),
              ui.look.quiet);
  }
  if (preview.tensors.empty())
    paragraph(ui, "No tensor's loops or memory would change.", ui.look.quiet, "preview");
  if (!preview.problems.empty())
    paragraph(ui, cat("problem: ", preview.problems.front().message), ui.look.warning, "preview");
  if (!preview.notes.empty()) paragraph(ui, preview.notes.front().message, ui.look.quiet, "preview");
}

VerdictMark verdict_mark(const Look& look, const HistoryRow& row) {
  if (row.refusal) return {"⊘", "No longer applies", look.bad};
  switch (row.facts->verdict) {
    case Verdict::Right: return {"✓", "Right", look.good};
    case Verdict::Wrong: return {"✗", "Wrong", look.bad};
    case Verdict::Problem: return {"⚠", "Cannot be launched yet", look.warning};
    case Verdict::Unchecked: return {"?", "Not checked", look.quiet};
    case Verdict::Broken: return {"⚡", "Broken on purpose", look.bad};
    case Verdict::Pending: break;
  }
  return {"…", "Not checked yet", look.quiet};
}

void draw_node_details(Ui& ui, const HistoryRow& row) {
  {
    const UseFace face(ui.look, Face::Code);
    paragraph(ui, cat("step ", row.id.value, ", ", node_label(row)), ui.look.text);
  }
  const UseFace face(ui.look, Face::Text);
  if (!row.note.empty()) paragraph(ui, row.note, ui.look.text);
  const VerdictMark mark = verdict_mark(ui.look, row);
  const std::string& why = row.refusal ? row.refusal->message : row.facts->summary;
  paragraph(ui, cat(mark.sign, ' ', why.empty() ? mark.word : why), mark.color);
  if (row.facts->resources) paragraph(ui, resources_text(*row.facts->resources), ui.look.quiet);
  if (row.timing) paragraph(ui, cat(time_text(row), ' ', timing_source_text(row)), ui.look.quiet);
  if (row.facts->estimate) paragraph(ui, estimate_text(*row.facts->estimate), ui.look.quiet);
}

std::string node_label(const HistoryRow& row) {
  return cat(row.name, row.name.empty() ? "" : ": ", row.parent ? row.step : "start");
}

std::string bandwidth_text(double bytes_per_second) {
  if (bytes_per_second >= 1e12) return cat(fixed(bytes_per_second / 1e12, 2), " TB/s");
  if (bytes_per_second >= 1e9) return cat(fixed(bytes_per_second / 1e9, 1), " GB/s");
  return cat(fixed(bytes_per_second / 1e6, 1), " MB/s");
}

std::string marked_time(double microseconds, Staleness staleness) {
  std::string time = duration_text(microseconds);
  if (staleness == Staleness::Current) return time;
  if (staleness == Staleness::OtherCard) return time + "*";
  return staleness == Staleness::Reduced ? time + "↓" : cat('(', time, ')');
}

std::string time_text(const HistoryRow& row) {
  if (row.timing) return marked_time(row.timing->median_us, row.staleness);
  return row.facts->estimate ? estimated_duration_text(row.facts->estimate->time_us) : "";
}

std::string timing_source_text(const HistoryRow& row) {
  std::string source =
      cat("on ", row.timing->card, row.staleness == Staleness::OtherCard ? ", not today's card," : "");
  if (!row.timing->sizes.empty()) source += cat(" at ", sizes_text(row.timing->sizes));
  if (row.staleness == Staleness::Reduced)
    source += ": reduced sizes, since the real ones would pass the time limit";
  if (row.staleness == Staleness::OtherSizes) source += ", before the sizes were changed";
  if (row.staleness == Staleness::OtherData) source += cat(", with ", data_text(row.timing->data));
  if (row.staleness == Staleness::Edited) source += ", before an edit of its ops or steps";
  return source;
}

std::string resources_text(const Resources& resources) {
  std::string line =
      cat(count_of(resources.kernels, "kernel"), ", ", count_of(resources.threads, "thread"), " a block, ",
          count_of(resources.registers, "register"), ", ", byte_count(resources.shared_bytes), " shared, ",
          percent_text(resources.occupancy), " occupancy");
  if (resources.spill_bytes > 0) line += cat(", ", byte_count(resources.spill_bytes), " spilled");
  return line;
}

}  // namespace fusescope::gui
