// How soon the window first draws, what a frame of a large fusion costs, and whether it rests.
#include <algorithm>
#include <chrono>
#include <cstdio>

#include "gui/script/script.h"
#include "gui/window.h"

namespace fusescope::gui {
namespace {

using Clock = std::chrono::steady_clock;

double milliseconds_since(Clock::time_point start) {
  return std::chrono::duration<double, std::milli>(Clock::now() - start).count();
}

bool report(std::string_view what, double value, double target, std::string_view unit) {
  std::puts(
      cat(what, ": ", fixed(value, 2), unit, " (at most ", target, unit, value <= target ? ")" : ") MISSED")
          .c_str());
  return value <= target;
}

/// Includes starting OpenGL, and drawing the sample's graphs and code in software.
bool first_frame() {
  const Clock::time_point start = Clock::now();
  const std::unique_ptr<Window> window = Window::open({.headless = true}).value();
  window->submit("sample softmax");
  window->settle();
  window->surface().capture("/dev/null", {{0, 0}, {1, 1}}).value();
  return report("first complete frame", milliseconds_since(start), 1000, " ms");
}

void build_large_fusion(Window& window) {
  constexpr int ops = 200;
  Workspace& workspace = window.workspace();
  for (const char* line : {"size M = 64", "size N = 256", "input t0 f32[M, N]"}) workspace.submit(line);
  for (int op = 1; op <= ops; ++op) {
    workspace.submit(op % 3 == 0 ? cat('t', op, " = add(t", op - 1, ", t", op - 3, ")")
                                 : cat('t', op, " = tanh(t", op - 1, ")"));
  }
  workspace.submit(cat("output t", ops));
  for (int op = 1; op <= ops; ++op) {
    workspace.submit(cat("split t", op, " 1 32"));
    workspace.submit(cat("parallelize t", op, " 0 BIDx"));
    if (op % 2 == 0) workspace.submit(cat("parallelize t", op, " 2 TIDx"));
  }
  window.settle();
  ensure(window.snapshot().failures == 0 && window.snapshot().history->size() == 501, "all 500 steps apply");
}

bool frames_of_a_large_fusion() {
  const std::unique_ptr<Window> window =
      Window::open({.headless = true, .size = {2560, 1440}, .workspace = {.check_in_background = false}})
          .value();
  build_large_fusion(*window);
  bool met = true;
  const std::array<std::pair<const char*, const char*>, 3> views = {{
      {"as it opens", "select tensor t100"},
      {"the whole domain graph in view", "focus all\ncollapse off\nkey Alt+0"},
      {"the whole fusion graph in view", "key Alt+F Alt+0 Alt+O Alt+1"},
  }};
  for (const auto& [view, script] : views) {
    run_script(*window, view, script).value();
    std::vector<double> times(200);
    for (double& time : times) {
      const Clock::time_point start = Clock::now();
      window->frame();
      time = milliseconds_since(start);
    }
    std::ranges::sort(times);
    met &= report(cat("median frame with 200 ops and 500 steps, ", view), times[times.size() / 2], 8, " ms");
  }
  while (window->frame_when_needed(0.5)) continue;
  int frames = 0;
  for (const Clock::time_point start = Clock::now(); milliseconds_since(start) < 3000;)
    frames += window->frame_when_needed(0.5);
  return report("frames in three idle seconds", frames, 0, "") && met;
}

}  // namespace
}  // namespace fusescope::gui

int main() {
  const bool first = fusescope::gui::first_frame();
  return fusescope::gui::frames_of_a_large_fusion() && first ? 0 : 1;
}
