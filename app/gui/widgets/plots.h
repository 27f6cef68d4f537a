// What the timing panels share.
#pragma once
#include <implot.h>

#include <span>
#include <string_view>

#include "gui/ui.h"

namespace fusescope::gui {

/// Fills the rest of the window. `summary` is what a script sees. If true, call `ImPlot::EndPlot`.
bool begin_plot(Ui& ui, std::string_view name, std::string_view summary);
/// A logarithmic axis around these values, with round ticks that are few enough for `pixels`.
void setup_log_axis(const Ui& ui, ImAxis axis, std::span<const double> values, float pixels,
                    std::string (*spell)(double));
/// "200 µs", "1 ms"
std::string round_duration_text(double microseconds);
/// "500", "2 k", "10 G", in powers of 1000.
std::string round_number_text(double value);

/// Whiskers from the least to the greatest sample.
void plot_spread(const Look& look, double x, const Timing& timing);
/// The point nearest to the pointer, if the plot is hovered.
std::optional<size_t> hovered_point(std::span<const double> xs, std::span<const double> ys);

/// The empty state of a panel that needs timings: there is no GPU, or else `advice`.
void draw_untimed(Ui& ui, std::string_view name, std::string_view advice, std::string_view known = {});

}  // namespace fusescope::gui
