#include "gui/layout.h"

#include <algorithm>
#include <charconv>
#include <utility>

#include "base/text.h"
#include "gui/panels/panels.h"
#include "workspace/commands/words.h"

namespace fusescope::gui {

std::span<const Tab> tab_table() {
  static constexpr auto tabs = std::to_array<Tab>({
      {Pane::History, "history", "History", "", make_history_panel},
      {Pane::Tensors, "tensors", "Tensors", "Alt+T", make_tensors_panel},
      {Pane::Tensors, "ops", "Ops", "Alt+O", make_ops_panel},
      {Pane::Tensors, "knobs", "Knobs", "", make_knobs_panel},
      {Pane::Graphs, "kernel_graph", "Kernels", "Alt+6", make_kernel_graph_panel, "kernels"},
      {Pane::Graphs, "tiles", "Tiles", "Alt+7", make_tiles_panel, "tiles"},
      {Pane::Graphs, "memory", "Memory", "Alt+8", make_memory_panel, "memory"},
      {Pane::Graphs, "timeline", "Timeline", "Alt+9", make_timeline_panel, "timeline"},
      {Pane::Graphs, "fusion", "Fusion", "Alt+F", [] { return make_graph_panel(GraphKind::Fusion); }},
      {Pane::Graphs, "domains", "Domains", "Alt+D", [] { return make_graph_panel(GraphKind::Domains); }},
      {Pane::Graphs, "deps", "Dependences", "Alt+E", make_dependences_panel},
      {Pane::Graphs, "access", "Access", "Alt+A", make_access_panel},
      {Pane::Graphs, "numerics", "Numerics", "Alt+N", make_numerics_panel},
      {Pane::Graphs, "matrix", "Matrix", "Alt+M", make_matrix_panel},
      {Pane::Console, "console", "Console", "", make_console_panel},
      {Pane::Console, "problems", "Problems", "Alt+P", make_problems_panel},
      {Pane::Console, "debugger", "Debugger", "Alt+B", make_debugger_panel},
      {Pane::Code, "loops", "Loops", "Alt+1", [] { return make_code_panel(CodeKind::Loops); }},
      {Pane::Code, "cuda", "CUDA", "Alt+2", make_cuda_panel},
      {Pane::Code, "ptx", "PTX", "Alt+3", [] { return make_code_panel(CodeKind::Ptx); }},
      {Pane::Code, "sass", "SASS", "Alt+4", [] { return make_code_panel(CodeKind::Sass); }},
      {Pane::Code, "pass", "Passes", "Alt+5", [] { return make_code_panel(CodeKind::Pass); }},
      {Pane::Timings, "result", "Result", "Alt+R", make_result_panel},
      {Pane::Timings, "by_step", "By step", "Alt+S", make_by_step_panel},
      {Pane::Timings, "kernels", "Resources", "Alt+K", make_kernels_panel},
      {Pane::Timings, "tune", "Tune", "", make_tune_panel},
      {Pane::Timings, "sweep", "Sweep", "", make_sweep_panel},
      {Pane::Timings, "roofline", "Roofline", "", make_roofline_panel},
  });
  return tabs;
}

std::string_view Layout::picture() const {
  return std::ranges::find(tab_table(), tab_of(Pane::Graphs), &Tab::name)->picture;
}

void Layout::show(std::string_view tab) {
  const auto found = std::ranges::find(tab_table(), tab, &Tab::name);
  if (found == tab_table().end()) return;
  const bool opens = std::exchange(tabs[static_cast<size_t>(found->pane)], found->name) != tab;
  if (maximized != found->pane) maximized.reset();
  // The debugger's height would squeeze a heat map.
  if (opens && tab == "numerics") rows[1] = std::max(rows[1], Layout().rows[1]);
}

void Layout::clamp() {
  constexpr float least = 0.12F;
  columns[0] = std::clamp(columns[0], least, 1 - 2.1F * least);
  columns[1] = std::clamp(columns[1], columns[0] + least, 1 - least);
  for (float& row : rows) row = std::clamp(row, least, 1 - least);
  zoom = std::clamp(zoom, 0.7F, 2.5F);
}

std::string to_string(const Layout& layout) {
  const auto spell = [](float part) { return fixed(part, 3); };
  return cat(join(layout.columns, " ", spell), ' ', join(layout.rows, " ", spell), ' ', spell(layout.zoom),
             ' ', join(layout.tabs, " "));
}

Layout parse_layout(const std::string& text) {
  Layout layout;
  const std::vector<Word> words = console_words(text);
  size_t next = 0;
  const auto read = [&](float& target) {
    if (next == words.size()) return;
    const std::string& word = words[next++].text;
    float value = 0;
    std::from_chars(word.data(), word.data() + word.size(), value);
    if (value > 0) target = value;
  };
  std::ranges::for_each(layout.columns, read);
  std::ranges::for_each(layout.rows, read);
  read(layout.zoom);
  const std::array<float, 3> saved_rows = layout.rows;
  for (const Word& word : words) layout.show(word.text);
  layout.rows = saved_rows;
  layout.clamp();
  return layout;
}

}  // namespace fusescope::gui
