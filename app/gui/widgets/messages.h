// Diagnostics, previews of steps, and what is known of a history node, wherever they show.
#pragma once
#include <string>
#include <string_view>

#include "gui/ui.h"

namespace fusescope::gui {

ImU32 severity_color(const Look& look, Severity severity);

/// The message and its notes, and its fixes as buttons named `NAME/fix`. While the ids in it are those
/// of the snapshot it is `current`, and a click selects the axis at fault.
void draw_diagnostic(Ui& ui, std::string_view name, const Diagnostic& diagnostic, bool current);

/// Applies the step when clicked, and previews it when hovered. With a refusal it is greyed.
bool step_button(Ui& ui, std::string_view name, std::string_view label, const std::string& step,
                 std::string_view why = {}, const Diagnostic* refusal = nullptr);

/// Asks for the step's preview, and returns it once it is there.
const Preview* request_preview(Ui& ui, const std::string& step);
/// For a tooltip: the refusal, or the tensors as they would be.
void draw_preview(Ui& ui, const Preview& preview);

struct VerdictMark {
  std::string_view sign;
  std::string_view word;
  ImU32 color = 0;
};
VerdictMark verdict_mark(const Look& look, const HistoryRow& row);

/// For a tooltip: all that is known of the node.
void draw_node_details(Ui& ui, const HistoryRow& row);

/// Its name if it has one, and its step or "start".
std::string node_label(const HistoryRow& row);
/// "2.61 TB/s"
std::string bandwidth_text(double bytes_per_second);
/// `92 µs*` from another card, `92 µs↓` at reduced sizes, `(92 µs)` from before a change.
std::string marked_time(double microseconds, Staleness staleness);
/// The median, marked so; without one, the estimate as `≈92 µs`.
std::string time_text(const HistoryRow& row);
/// "on NVIDIA H100 at M 16384, N 4096", and how that differs from today.
std::string timing_source_text(const HistoryRow& row);
/// "1 kernel, 256 threads a block, 32 registers, 64 B shared, 100% occupancy"
std::string resources_text(const Resources& resources);

}  // namespace fusescope::gui
