#include "gui/widgets/plots.h"

#include <algorithm>
#include <cmath>

#include "gui/widgets/controls.h"

namespace fusescope::gui {
namespace {

std::string three_digits(double value) { return cat(std::round(value * 1000) / 1000); }

}  // namespace

bool begin_plot(Ui& ui, std::string_view name, std::string_view summary) {
  const ImVec2 corner = ImGui::GetCursorScreenPos();
  const ImVec2 room = ImGui::GetContentRegionAvail();
  const ImVec2 size(room.x, std::max(room.y, ui.px(70)));
  ui.probe.area(name, corner, {corner.x + size.x, corner.y + size.y}, summary);
  return ImPlot::BeginPlot(cat("##", name).c_str(), size, ImPlotFlags_CanvasOnly | ImPlotFlags_NoFrame);
}

void setup_log_axis(const Ui& ui, ImAxis axis, std::span<const double> values, float pixels,
                    std::string (*spell)(double)) {
  const double low = std::max(1e-9, std::ranges::min(values)) / 1.6;
  const double high = std::max(1e-9, std::ranges::max(values)) * 1.6;
  const double room = std::max(2.0F, pixels / ui.px(axis == ImAxis_X1 ? 60 : 24));
  const double decades = std::log10(high / low);
  const int stride = static_cast<int>(std::ceil(decades / room));
  std::vector<double> ticks;
  std::vector<std::string> labels;
  for (int power = static_cast<int>(std::floor(std::log10(low))); power <= std::log10(high);
       power += stride) {
    for (const double leading : {1, 2, 5}) {
      const double tick = leading * std::pow(10, power);
      if (tick < low || tick > high || (leading > 1 && decades > 1.2 && 3 * decades > room)) continue;
      ticks.push_back(tick);
      labels.push_back(spell(tick));
    }
  }
  std::vector<const char*> letters(labels.size());
  std::ranges::transform(labels, letters.begin(), &std::string::c_str);
  ImPlot::SetupAxis(axis, nullptr, ImPlotAxisFlags_NoHighlight);
  ImPlot::SetupAxisScale(axis, ImPlotScale_Log10);
  ImPlot::SetupAxisLimits(axis, low, high, ImPlotCond_Always);
  ImPlot::SetupAxisTicks(axis, ticks.data(), static_cast<int>(ticks.size()), letters.data());
}

std::string round_duration_text(double microseconds) {
  if (microseconds >= 1e6) return three_digits(microseconds / 1e6) + " s";
  return microseconds >= 1e3 ? three_digits(microseconds / 1e3) + " ms" : three_digits(microseconds) + " µs";
}

std::string round_number_text(double value) {
  for (const std::string_view unit : {"", " k", " M", " G"}) {
    if (value < 1000) return cat(three_digits(value), unit);
    value /= 1000;
  }
  return three_digits(value) + " T";
}

void plot_spread(const Look& look, double x, const Timing& timing) {
  const double below = timing.median_us - timing.min_us;
  const double above = timing.max_us - timing.median_us;
  ImPlot::SetNextErrorBarStyle(as_vector(look.text), look.px(5), look.px(1));
  ImPlot::PlotErrorBars("##spread", &x, &timing.median_us, &below, &above, 1);
}

std::optional<size_t> hovered_point(std::span<const double> xs, std::span<const double> ys) {
  if (!ImPlot::IsPlotHovered()) return std::nullopt;
  std::optional<size_t> nearest;
  float least = FLT_MAX;
  for (size_t i = 0; i < xs.size(); ++i) {
    const ImVec2 at = ImPlot::PlotToPixels(xs[i], ys[i]);
    const float distance = std::hypot(at.x - ImGui::GetMousePos().x, at.y - ImGui::GetMousePos().y);
    if (distance >= least) continue;
    least = distance;
    nearest = i;
  }
  return nearest;
}

void draw_untimed(Ui& ui, std::string_view name, std::string_view advice, std::string_view known) {
  const GpuStatus& gpu = ui.snapshot.gpu;
  const bool absent = gpu.state == GpuStatus::State::Absent;
  empty_state(ui, name, absent ? "No GPU, so nothing can be timed" : "Not timed yet",
              cat(absent ? "Timings that were saved with a file still show." : advice,
                  known.empty() ? "" : " ", known));
}

}  // namespace fusescope::gui
