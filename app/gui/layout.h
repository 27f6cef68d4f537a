// The six panes, their tabs, and how the user has arranged them.
#pragma once
#include <array>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace fusescope::gui {

class Panel;

/// Numbered by place, as the saved layout lists them: three columns, each an upper pane and then a lower one.
enum class Pane : uint8_t { History = 0, Tensors = 1, Graphs = 2, Console = 3, Code = 4, Timings = 5 };
inline constexpr size_t pane_count = 6;

struct Tab {
  Pane pane = Pane::History;
  std::string_view name;  ///< In scripts and in the saved layout.
  std::string_view title;
  std::string_view shortcut;
  std::unique_ptr<Panel> (*make)() = nullptr;
  std::string_view picture;  ///< What the workspace must keep up to date for it, if anything.
};

std::span<const Tab> tab_table();

struct Layout {
  std::array<float, 2> columns = {0.29F, 0.63F};      ///< Where the first two end, as parts of the width.
  std::array<float, 3> rows = {0.42F, 0.68F, 0.68F};  ///< Where each column's upper pane ends.
  std::array<std::string_view, pane_count> tabs = {"history", "tensors", "domains",
                                                   "console", "cuda",    "result"};
  float zoom = 1;
  std::optional<Pane> maximized;  ///< Not saved.

  [[nodiscard]] std::string_view tab_of(Pane pane) const { return tabs[static_cast<size_t>(pane)]; }
  /// That of the tab in front of the graphs.
  [[nodiscard]] std::string_view picture() const;
  /// Brings the tab to the front, and out from behind a maximized pane. Ignores an unknown name.
  void show(std::string_view tab);
  /// Keeps every pane large enough to be found again.
  void clamp();
};

std::string to_string(const Layout& layout);
/// Whatever is missing or unreadable keeps its default.
Layout parse_layout(const std::string& text);

}  // namespace fusescope::gui
