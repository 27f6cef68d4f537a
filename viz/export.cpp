#include "viz/export.h"

#include <algorithm>

#include "base/text.h"
#include "viz/label_text.h"
#include "viz/layout.h"
#include "viz/writers.h"

namespace fusescope::viz {

void add_caption(Drawing& drawing) {
  constexpr float size = 11;
  constexpr float indent = 12;
  if (drawing.caption.empty()) return;
  Rect& bounds = drawing.bounds;
  bounds.width = std::max(bounds.width, 360.0F);
  const auto columns = static_cast<int>((bounds.width - 2 * indent) / (size * letter_advance));
  for (const std::string& line : wrap(drawing.caption, columns)) {
    drawing.labels.push_back({{indent, bounds.height + 4}, line, size, Tone::Canvas});
    bounds.height += 15;
  }
  bounds.height += 6;
}

std::string hex(Color color) {
  constexpr std::string_view digits = "0123456789abcdef";
  std::string text = "#";
  for (const uint8_t part : {color.red, color.green, color.blue})
    text += cat(digits[part / 16], digits[part % 16]);
  return text;
}

Result<ImageFormat> image_format_of(std::string_view path) {
  const std::string lower = lower_case(path);
  if (lower.ends_with(".svg")) return ImageFormat::Svg;
  if (lower.ends_with(".png")) return ImageFormat::Png;
  if (lower.ends_with(".dot")) return ImageFormat::Dot;
  return std::unexpected(Diagnostic{.code = "unknown-image-format",
                                    .message = cat("`", path, "` must end in .svg, .png or .dot")});
}

Result<std::string> export_graph(const Graph& graph, ImageFormat format, Theme theme) {
  if (format == ImageFormat::Dot) return to_dot(graph, theme);
  Result<Drawing> drawing = lay_out(graph);
  if (!drawing) return std::unexpected(drawing.error());
  add_caption(*drawing);
  return export_picture(*drawing, format, theme);
}

Result<std::string> export_picture(const Drawing& drawing, ImageFormat format, Theme theme) {
  if (format == ImageFormat::Svg) return to_svg(drawing, theme);
  if (format == ImageFormat::Png) return to_png(drawing, theme);
  return std::unexpected(Diagnostic{.code = "unknown-image-format",
                                    .message = "this picture is no graph; write it as .svg or .png"});
}

}  // namespace fusescope::viz
