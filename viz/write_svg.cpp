#include "base/text.h"
#include "viz/label_text.h"
#include "viz/writers.h"

namespace fusescope::viz {
namespace {

std::string attribute(std::string_view name, std::string_view value) {
  return cat(" ", name, "=\"", value, "\"");
}
std::string attribute(std::string_view name, float value) { return attribute(name, fixed(value, 1)); }
std::string spell(Point point) { return cat(fixed(point.x, 1), ",", fixed(point.y, 1)); }

std::string open_rect(const Rect& rect) {
  return cat("<rect", attribute("x", rect.x), attribute("y", rect.y), attribute("width", rect.width),
             attribute("height", rect.height));
}

std::string stroke(Color color, float width, bool dashed) {
  return cat(attribute("stroke", hex(color)), attribute("stroke-width", width),
             dashed ? attribute("stroke-dasharray", "4 3") : "");
}

}  // namespace

std::string to_svg(const Drawing& drawing, Theme theme, std::span<const Patch> patches) {
  const Rect& bounds = drawing.bounds;
  std::string svg =
      cat("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<svg xmlns=\"http://www.w3.org/2000/svg\"",
          attribute("width", bounds.width), attribute("height", bounds.height),
          attribute("viewBox", "0,0," + spell({bounds.width, bounds.height})),
          attribute("font-family", cat("'", label_font, "', 'DejaVu Sans Mono', monospace")), ">\n",
          open_rect(bounds), attribute("fill", hex(swatch(Tone::Canvas, theme).fill)), "/>\n");
  for (const Patch& patch : patches)
    svg += cat(open_rect(patch.rect), attribute("fill", hex(patch.color)),
               " shape-rendering=\"crispEdges\"/>\n");
  for (const Box& box : drawing.boxes) {
    svg += cat(open_rect(box.rect), attribute("rx", box.rounding),
               attribute("fill", box.hollow ? "none" : hex(box.fill_color(theme))),
               stroke(swatch(box.line, theme).line, box.line_width, box.dashed), "/>\n");
  }
  for (const Curve& curve : drawing.curves) {
    const Color color = swatch(curve.tone, theme).line;
    std::string path = "M";
    for (size_t i = 0; i < curve.points.size(); ++i) path += cat(i == 1 ? " C" : " ", spell(curve.points[i]));
    svg += cat("<path fill=\"none\"", attribute("d", path), stroke(color, curve.width, curve.dashed), "/>\n");
    if (!curve.arrow) continue;
    svg += cat("<polygon", attribute("points", join(*curve.arrow, " ", spell)), attribute("fill", hex(color)),
               "/>\n");
  }
  for (const Label& label : drawing.labels) {
    if (label.hides_curves)
      svg +=
          cat(open_rect(label.backing()), attribute("fill", hex(swatch(Tone::Canvas, theme).fill)), "/>\n");
    svg += cat("<text", attribute("x", label.at.x), attribute("y", label.at.y + baseline_drop * label.size),
               attribute("font-size", label.size), attribute("fill", hex(swatch(label.tone, theme).text)),
               label.bold ? attribute("font-weight", "bold") : "", ">", xml_text(label.text), "</text>\n");
  }
  for (const Element& element : drawing.elements) {
    svg += cat(open_rect(element.bounds), " fill=\"none\" pointer-events=\"all\"><title>",
               xml_text(element.tooltip), "</title></rect>\n");
  }
  return svg + "</svg>\n";
}

}  // namespace fusescope::viz
