// One writer for each format that a graph is exported in.
#pragma once
#include <span>
#include <string>

#include "base/diagnostic.h"
#include "viz/drawing.h"
#include "viz/graph.h"

namespace fusescope::viz {

/// A rectangle of its own colour, drawn behind the rest.
struct Patch {
  Rect rect;
  Color color;
};

/// Makes room for the caption below, and turns it into labels.
void add_caption(Drawing& drawing);

std::string to_svg(const Drawing& drawing, Theme theme, std::span<const Patch> patches = {});
Result<std::string> to_png(const Drawing& drawing, Theme theme, std::span<const Patch> patches = {});
std::string to_dot(const Graph& graph, Theme theme);

/// `#rrggbb`
std::string hex(Color color);

inline constexpr const char* label_font = "Source Code Pro";
/// From a label's middle down to its baseline, as a share of its size.
inline constexpr float baseline_drop = 0.34F;

}  // namespace fusescope::viz
