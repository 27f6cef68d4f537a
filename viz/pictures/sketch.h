// What the pictures are drawn with. A picture is made for the size at which it is seen, so its text is never
// scaled, and it leaves out what would not be readable.
#pragma once
#include "viz/drawing.h"

namespace fusescope::viz {

struct TextStyle {
  float size = 12;
  Tone tone = Tone::Card;
  bool bold = false;
};
inline constexpr TextStyle title_style{13, Tone::Card, true};
inline constexpr TextStyle plain_style{12};
inline constexpr TextStyle strong_style{12, Tone::Card, true};
inline constexpr TextStyle quiet_style{11, Tone::Canvas};
inline constexpr float text_height = 16;
inline constexpr float picture_margin = 10;
/// Of whatever is chosen within a picture.
inline constexpr Tone chosen_tone = Tone::Changed;

Rect inset(const Rect& rect, float by);

class Sketch {
 public:
  void fill(const Rect& rect, Tone tone, float shade = 0, float rounding = 0);
  void outline(const Rect& rect, Tone tone, float width = 1, bool dashed = false, float rounding = 0);
  void line(Point from, Point to, Tone tone, float width = 1, bool dashed = false);
  /// Leaves to the right, and arrives from above or below.
  void arrow(Point from, Point to, Tone tone);

  /// `at` is the middle of its left edge. It is cut short at `right`. Returns where it ends.
  float text(Point at, float right, std::string_view content, const TextStyle& style);
  void right_aligned(Point end, std::string_view content, const TextStyle& style);
  /// Only if it fits.
  bool centered(const Rect& rect, std::string_view content, const TextStyle& style);
  /// From `top` down. Returns its bottom.
  float paragraph(float left, float top, float right, std::string_view content, const TextStyle& style);
  /// A title with a quiet remark after it. Returns its bottom.
  float heading(float left, float top, float right, std::string_view title, std::string_view remark,
                const TextStyle& style = strong_style);

  void add(Element element) { drawing.elements.push_back(std::move(element)); }
  Drawing finish(Point size);

  Drawing drawing;
};

}  // namespace fusescope::viz
