// Graphviz's cairo renderer paints our shapes, given to it as xdot operations.
#include <algorithm>
#include <cmath>
#include <span>

#include "base/text.h"
#include "viz/graphviz.h"
#include "viz/writers.h"

namespace fusescope::viz {
namespace {

/// As Bézier pieces, clockwise from the top left.
std::vector<Point> rounded_outline(const Rect& rect, float radius) {
  const std::array<Point, 4> corners = {
      {{rect.right(), rect.y}, {rect.right(), rect.bottom()}, {rect.x, rect.bottom()}, {rect.x, rect.y}}};
  const std::array<Point, 4> directions = {{{1, 0}, {0, 1}, {-1, 0}, {0, -1}}};
  const float handle = radius * 0.45F;
  std::vector<Point> points = {{rect.x + radius, rect.y}};
  for (size_t i = 0; i < 4; ++i) {
    const auto along = [&](size_t side, float distance) {
      const Point direction = directions[side % 4];
      return Point{corners[i].x + direction.x * distance, corners[i].y + direction.y * distance};
    };
    const Point start = points.back();
    points.insert(points.end(), {start, along(i, -radius), along(i, -radius), along(i, -handle),
                                 along(i + 1, handle), along(i + 1, radius)});
  }
  return points;
}

struct Xdot {
  float height = 0;
  std::string text;

  void word(std::string_view operation, std::string_view value) {
    text += cat(operation, " ", value.size(), " -", value, " ");
  }
  [[nodiscard]] std::string spell(Point point) const {
    return cat(fixed(point.x, 2), " ", fixed(height - point.y, 2));
  }
  void pen(Color color, float width, bool dashed) {
    word("c", hex(color));
    word("S", cat(dashed ? "dashed" : "solid", ",setlinewidth(", fixed(width, 1), ")"));
  }
  void shape(std::string_view operation, std::span<const Point> points) {
    text +=
        cat(operation, " ", points.size(), " ", join(points, " ", [&](Point p) { return spell(p); }), " ");
  }
};

}  // namespace

Result<std::string> to_png(const Drawing& drawing, Theme theme) {
  const Rect& bounds = drawing.bounds;
  Xdot xdot{.height = bounds.height};
  const auto box = [&](const Box& shown) {
    xdot.pen(swatch(shown.line, theme).line, shown.line_width, shown.dashed);
    xdot.word("C", hex(swatch(shown.fill, theme).fill));
    xdot.shape("b", rounded_outline(shown.rect, shown.rounding));
  };
  box({.rect = bounds, .fill = Tone::Canvas, .line_width = 0});
  std::ranges::for_each(drawing.boxes, box);
  for (const Curve& curve : drawing.curves) {
    const Color color = swatch(curve.tone, theme).line;
    xdot.pen(color, curve.width, curve.dashed);
    xdot.shape("B", curve.points);
    if (!curve.arrow) continue;
    xdot.pen(color, 0, false);
    xdot.word("C", hex(color));
    xdot.shape("P", *curve.arrow);
  }
  for (const Label& label : drawing.labels) {
    xdot.word("c", hex(swatch(label.tone, theme).text));
    xdot.word(cat("F ", fixed(label.size, 1)), cat(label_font, label.bold ? " Bold" : ""));
    const Point baseline{label.at.x, label.at.y + baseline_drop * label.size};
    xdot.word(cat("T ", xdot.spell(baseline), " -1 ", fixed(text_width(label.text, label.size), 1)),
              label.text);
  }
  // Twice the window's resolution, unless that is more than cairo's longest side or 50 megapixels.
  const float scale = std::min({2.0F, 32000 / std::max(bounds.width, bounds.height),
                                std::sqrt(5e7F / (bounds.width * bounds.height))});
  return render_xdot_as_png(xdot.text, {bounds.width, bounds.height}, scale);
}

}  // namespace fusescope::viz
