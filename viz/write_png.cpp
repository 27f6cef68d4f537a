// Cairo paints the same shapes that the window and the SVG writer do.
#include <cairo/cairo.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <memory>
#include <numbers>

#include "base/text.h"
#include "viz/encode_png.h"
#include "viz/writers.h"

namespace fusescope::viz {
namespace {

void set_color(cairo_t* cairo, Color color) {
  cairo_set_source_rgb(cairo, color.red / 255.0, color.green / 255.0, color.blue / 255.0);
}

void stroke_path(cairo_t* cairo, Color color, float width, bool dashed) {
  constexpr std::array<double, 2> dashes = {4, 3};
  set_color(cairo, color);
  cairo_set_line_width(cairo, width);
  cairo_set_dash(cairo, dashes.data(), dashed ? 2 : 0, 0);
  cairo_stroke(cairo);
}

void paint_box(cairo_t* cairo, const Box& box, Theme theme) {
  constexpr double quarter = std::numbers::pi / 2;
  const Rect& rect = box.rect;
  const double radius = box.rounding;
  cairo_new_path(cairo);
  cairo_arc(cairo, rect.right() - radius, rect.bottom() - radius, radius, 0, quarter);
  cairo_arc(cairo, rect.x + radius, rect.bottom() - radius, radius, quarter, 2 * quarter);
  cairo_arc(cairo, rect.x + radius, rect.y + radius, radius, 2 * quarter, 3 * quarter);
  cairo_arc(cairo, rect.right() - radius, rect.y + radius, radius, 3 * quarter, 4 * quarter);
  cairo_close_path(cairo);
  set_color(cairo, box.fill_color(theme));
  if (!box.hollow) cairo_fill_preserve(cairo);
  stroke_path(cairo, swatch(box.line, theme).line, box.line_width, box.dashed);
}

void paint_curve(cairo_t* cairo, const Curve& curve, Theme theme) {
  const std::vector<Point>& p = curve.points;
  cairo_move_to(cairo, p[0].x, p[0].y);
  for (size_t i = 1; i + 2 < p.size(); i += 3) {
    cairo_curve_to(cairo, p[i].x, p[i].y, p[i + 1].x, p[i + 1].y, p[i + 2].x, p[i + 2].y);
  }
  stroke_path(cairo, swatch(curve.tone, theme).line, curve.width, curve.dashed);
  if (!curve.arrow) return;
  for (const Point corner : *curve.arrow) cairo_line_to(cairo, corner.x, corner.y);
  cairo_fill(cairo);
}

void paint_label(cairo_t* cairo, const Label& label, Theme theme) {
  cairo_select_font_face(cairo, label_font, CAIRO_FONT_SLANT_NORMAL,
                         label.bold ? CAIRO_FONT_WEIGHT_BOLD : CAIRO_FONT_WEIGHT_NORMAL);
  cairo_set_font_size(cairo, label.size);
  set_color(cairo, swatch(label.tone, theme).text);
  cairo_move_to(cairo, label.at.x, label.at.y + baseline_drop * label.size);
  cairo_show_text(cairo, label.text.c_str());
}

/// Spoils the surface: its pixels of four bytes are packed into three where they lie.
Result<std::string> png_of(cairo_surface_t* surface) {
  cairo_surface_flush(surface);
  unsigned char* const bytes = cairo_image_surface_get_data(surface);
  const int width = cairo_image_surface_get_width(surface);
  const int height = cairo_image_surface_get_height(surface);
  const int row_bytes = cairo_image_surface_get_stride(surface);
  unsigned char* packed = bytes;
  for (ptrdiff_t y = 0; y < height; ++y) {
    for (ptrdiff_t x = 0; x < width; ++x) {
      uint32_t pixel = 0;
      std::memcpy(&pixel, bytes + (y * row_bytes) + (x * 4), sizeof(pixel));
      for (const int shift : {16, 8, 0}) *packed++ = static_cast<unsigned char>(pixel >> shift);
    }
  }
  return encode_png(bytes, width, height, 3 * width);
}

template <class T>
std::unique_ptr<T, void (*)(T*)> owned(T* object, void (*destroy)(T*)) {
  return {object, destroy};
}

}  // namespace

Result<std::string> to_png(const Drawing& drawing, Theme theme, std::span<const Patch> patches) {
  const Rect& bounds = drawing.bounds;
  // Twice the window's resolution, unless that is more than cairo's longest side or 50 megapixels.
  const float scale = std::min({2.0F, 32000 / std::max(bounds.width, bounds.height),
                                std::sqrt(5e7F / (bounds.width * bounds.height))});
  const auto pixels = [&](float length) { return static_cast<int>(std::ceil(length * scale)); };
  const auto surface =
      owned(cairo_image_surface_create(CAIRO_FORMAT_RGB24, pixels(bounds.width), pixels(bounds.height)),
            cairo_surface_destroy);
  const auto cairo = owned(cairo_create(surface.get()), cairo_destroy);
  // Hinted advances would be whole pixels, and no longer those that the layout assumed.
  const auto font = owned(cairo_font_options_create(), cairo_font_options_destroy);
  cairo_font_options_set_hint_metrics(font.get(), CAIRO_HINT_METRICS_OFF);
  cairo_font_options_set_antialias(font.get(), CAIRO_ANTIALIAS_GRAY);
  cairo_set_font_options(cairo.get(), font.get());
  cairo_scale(cairo.get(), scale, scale);

  set_color(cairo.get(), swatch(Tone::Canvas, theme).fill);
  cairo_paint(cairo.get());
  for (const Patch& patch : patches) {
    set_color(cairo.get(), patch.color);
    cairo_rectangle(cairo.get(), patch.rect.x, patch.rect.y, patch.rect.width, patch.rect.height);
    cairo_fill(cairo.get());
  }
  for (const Box& box : drawing.boxes) paint_box(cairo.get(), box, theme);
  for (const Curve& curve : drawing.curves) paint_curve(cairo.get(), curve, theme);
  for (const Label& label : drawing.labels) {
    if (label.hides_curves)
      paint_box(cairo.get(), {.rect = label.backing(), .fill = Tone::Canvas, .line_width = 0}, theme);
    paint_label(cairo.get(), label, theme);
  }

  if (const cairo_status_t status = cairo_status(cairo.get()); status != CAIRO_STATUS_SUCCESS) {
    return std::unexpected(
        Diagnostic{.severity = Severity::Unavailable,
                   .code = "png-failed",
                   .message = cat("cannot draw the PNG: ", cairo_status_to_string(status))});
  }
  return png_of(surface.get());
}

}  // namespace fusescope::viz
