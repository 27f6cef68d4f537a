#pragma once
#include <string>
#include <string_view>

#include "base/diagnostic.h"
#include "viz/drawing.h"
#include "viz/graph.h"

namespace fusescope::viz {

enum class ImageFormat : uint8_t { Svg, Png, Dot };

/// By the extension of `path`.
Result<ImageFormat> image_format_of(std::string_view path);

/// The bytes of the file. SVG and PNG show what the window does; DOT is the graph before layout.
Result<std::string> export_graph(const Graph& graph, ImageFormat format, Theme theme = Theme::Light);

/// A picture has no graph, and so no DOT.
Result<std::string> export_picture(const Drawing& drawing, ImageFormat format, Theme theme = Theme::Light);

}  // namespace fusescope::viz
