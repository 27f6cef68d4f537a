#include "viz/pictures/sketch.h"

#include <algorithm>

#include "viz/label_text.h"

namespace fusescope::viz {

static int columns_in(float width, const TextStyle& style) {
  return static_cast<int>((width + 0.5F) / (style.size * letter_advance));
}

Rect inset(const Rect& rect, float by) {
  const float across = std::min(by, rect.width / 4);
  const float down = std::min(by, rect.height / 4);
  return {rect.x + across, rect.y + down, rect.width - (2 * across), rect.height - (2 * down)};
}

void Sketch::fill(const Rect& rect, Tone tone, float shade, float rounding) {
  drawing.boxes.push_back({.rect = rect,
                           .rounding = std::min({rounding, rect.width / 2, rect.height / 2}),
                           .fill = tone,
                           .line_width = 0,
                           .shade = shade});
}

void Sketch::outline(const Rect& rect, Tone tone, float width, bool dashed, float rounding) {
  drawing.boxes.push_back({.rect = rect,
                           .rounding = std::min({rounding, rect.width / 2, rect.height / 2}),
                           .line = tone,
                           .line_width = width,
                           .dashed = dashed,
                           .hollow = true});
}

void Sketch::line(Point from, Point to, Tone tone, float width, bool dashed) {
  drawing.curves.push_back({{from, from, to, to}, tone, width, dashed});
}

void Sketch::arrow(Point from, Point to, Tone tone) {
  const float head = to.y > from.y ? 5 : -5;
  const Point neck{to.x, to.y - head};
  drawing.curves.push_back({.points = {from, {to.x, from.y}, {to.x, (from.y + to.y) / 2}, neck},
                            .tone = tone,
                            .arrow = {{to, {to.x - 3, neck.y}, {to.x + 3, neck.y}}}});
}

float Sketch::text(Point at, float right, std::string_view content, const TextStyle& style) {
  const int columns = columns_in(right - at.x, style);
  if (content.empty() || columns < std::min(columns_of(content), 3)) return at.x;
  drawing.labels.push_back({at, displayable(content, columns), style.size, style.tone, style.bold});
  return at.x + text_width(drawing.labels.back().text, style.size);
}

void Sketch::right_aligned(Point end, std::string_view content, const TextStyle& style) {
  text({end.x - text_width(content, style.size), end.y}, end.x + 1, content, style);
}

bool Sketch::centered(const Rect& rect, std::string_view content, const TextStyle& style) {
  if (rect.height < style.size - 1 || rect.width < style.size * letter_advance) return false;
  const float width = text_width(content, style.size);
  if (width + 2 > rect.width) return false;
  text({rect.center().x - (width / 2), rect.center().y}, rect.right(), content, style);
  return true;
}

float Sketch::paragraph(float left, float top, float right, std::string_view content,
                        const TextStyle& style) {
  for (const std::string& line : wrap(content, std::max(columns_in(right - left, style), 8))) {
    text({left, top + (text_height / 2)}, right, line, style);
    top += text_height;
  }
  return top;
}

float Sketch::heading(float left, float top, float right, std::string_view title, std::string_view remark,
                      const TextStyle& style) {
  const float middle = top + (text_height / 2);
  text({text({left, middle}, right, title, style) + 8, middle}, right, remark, quiet_style);
  return top + text_height + 2;
}

Drawing Sketch::finish(Point size) {
  drawing.bounds = {0, 0, size.x, size.y};
  return std::move(drawing);
}

}  // namespace fusescope::viz
