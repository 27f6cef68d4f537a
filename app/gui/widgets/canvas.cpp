#include "gui/widgets/canvas.h"

#include <algorithm>
#include <cmath>

namespace fusescope::gui {
namespace {

constexpr float readable_zoom = 0.8F;

/// Strokes the draw list's path, and clears it.
void stroke_path(ImDrawList& list, ImU32 color, float width, bool closed, float dash) {
  if (dash < 2) return list.PathStroke(color, closed ? ImDrawFlags_Closed : 0, width);
  std::vector<ImVec2> points(list._Path.begin(), list._Path.end());
  list.PathClear();
  if (closed) points.push_back(points.front());
  float phase = 0;
  for (size_t i = 1; i < points.size(); ++i) {
    const ImVec2 from = points[i - 1];
    const ImVec2 step(points[i].x - from.x, points[i].y - from.y);
    const float length = std::hypot(step.x, step.y);
    if (length == 0) continue;
    const auto at = [&](float along) {
      return ImVec2(from.x + step.x * along / length, from.y + step.y * along / length);
    };
    const float period = dash * 1.75F;
    for (int index = 0; static_cast<float>(index) * period - phase < length; ++index) {
      const float start = static_cast<float>(index) * period - phase;
      if (start + dash > 0)
        list.AddLine(at(std::max(0.0F, start)), at(std::min(length, start + dash)), color, width);
    }
    phase = std::fmod(phase + length, period);
  }
}

/// The centre nearest to `wanted` from which a view shows no space beyond the drawing's ends.
float centre_within(float wanted, float begin, float length, float view) {
  return length <= view ? begin + length / 2
                        : std::clamp(wanted, begin + view / 2, begin + length - view / 2 + 1);
}

}  // namespace

ImVec2 Canvas::to_screen(viz::Point point) const {
  return {(view_.min.x + view_.max.x) / 2 + (point.x - centre_.x) * zoom_,
          (view_.min.y + view_.max.y) / 2 + (point.y - centre_.y) * zoom_};
}

viz::Point Canvas::from_screen(ImVec2 point) const {
  return {centre_.x + (point.x - (view_.min.x + view_.max.x) / 2) / zoom_,
          centre_.y + (point.y - (view_.min.y + view_.max.y) / 2) / zoom_};
}

Region Canvas::to_screen(const viz::Rect& rect) const {
  const auto snapped = [](ImVec2 point) { return ImVec2(std::round(point.x), std::round(point.y)); };
  return {snapped(to_screen(viz::Point{rect.x, rect.y})),
          snapped(to_screen(viz::Point{rect.right(), rect.bottom()}))};
}

bool Canvas::shows_part_of(const viz::Rect& rect) const {
  const auto [min, max] = to_screen(rect);
  return max.x >= view_.min.x && min.x <= view_.max.x && max.y >= view_.min.y && min.y <= view_.max.y;
}

void Canvas::begin(Ui& ui, std::string_view name, const viz::Drawing& drawing, float below) {
  const ImVec2 room = ImGui::GetContentRegionAvail();
  ImGui::InvisibleButton("canvas", {std::max(room.x, 1.0F), std::max(room.y - below, 1.0F)},
                         ImGuiButtonFlags_MouseButtonLeft | ImGuiButtonFlags_MouseButtonMiddle);
  view_ = {ImGui::GetItemRectMin(), ImGui::GetItemRectMax()};
  follow_mouse(ui);
  if (framing != Framing::Manual) frame(ui, drawing);
  ui.probe.item(name, cat("zoom ", fixed(zoom_ / ui.look.scale, 2)));
  ImGui::GetWindowDrawList()->AddRectFilled(view_.min, view_.max, ui.look.fill(Tone::Canvas), ui.px(4));
  ImGui::PushClipRect(view_.min, view_.max, true);
}

void Canvas::begin_page(Ui& ui, std::string_view name, const viz::Drawing& drawing, std::string_view text) {
  zoom_ = ui.look.scale;
  centre_ = drawing.bounds.center();
  ImGui::InvisibleButton(
      "page", {std::max(drawing.bounds.width * zoom_, 1.0F), std::max(drawing.bounds.height * zoom_, 1.0F)});
  view_ = {ImGui::GetItemRectMin(), ImGui::GetItemRectMax()};
  ui.probe.item(name, text);
  ImGui::GetWindowDrawList()->AddRectFilled(view_.min, view_.max, ui.look.fill(Tone::Canvas), ui.px(4));
  ImGui::PushClipRect(view_.min, view_.max, true);
}

void Canvas::frame(const Ui& ui, const viz::Drawing& drawing) {
  const viz::Rect& bounds = drawing.bounds;
  const ImVec2 size(view_.max.x - view_.min.x, view_.max.y - view_.min.y);
  zoom_ = std::min(
      {size.x / std::max(1.0F, bounds.width), size.y / std::max(1.0F, bounds.height), 1.15F * ui.look.scale});
  centre_ = bounds.center();
  if (framing == Framing::Whole || zoom_ >= readable_zoom * ui.look.scale) return;
  zoom_ = std::min(size.x / std::max(1.0F, bounds.width), 0.9F * ui.look.scale);
  centre_.y = centre_within(bounds.y, bounds.y, bounds.height, size.y / zoom_);
  const auto changed = std::find_if(drawing.boxes.rbegin(), drawing.boxes.rend(),
                                    [](const viz::Box& box) { return box.line == Tone::Changed; });
  if (framing == Framing::Top || changed == drawing.boxes.rend()) return;
  const viz::Rect& anchor = changed->rect;
  // Boxes are painted outermost first, so this is the card around the change, if that fits the view.
  const auto card = std::ranges::find_if(drawing.boxes, [&](const viz::Box& box) {
    return box.rect.contains(anchor.center()) && box.rect.width * zoom_ <= size.x &&
           box.rect.height * zoom_ <= size.y;
  });
  const viz::Point wanted = (card != drawing.boxes.end() ? card->rect : anchor).center();
  centre_.y = centre_within(wanted.y, bounds.y, bounds.height, size.y / zoom_);
}

void Canvas::follow_mouse(const Ui& ui) {
  const ImGuiIO& io = ImGui::GetIO();
  if (ImGui::IsItemActive() &&
      (ImGui::IsMouseDragging(ImGuiMouseButton_Left) || ImGui::IsMouseDragging(ImGuiMouseButton_Middle))) {
    centre_ = {centre_.x - io.MouseDelta.x / zoom_, centre_.y - io.MouseDelta.y / zoom_};
    framing = Framing::Manual;
    ImGui::SetMouseCursor(ImGuiMouseCursor_ResizeAll);
  }
  if (!ImGui::IsItemHovered() || io.MouseWheel == 0) return;
  const viz::Point before = from_screen(io.MousePos);
  zoom_ = std::clamp(zoom_ * std::pow(1.15F, io.MouseWheel), std::min(zoom_, 0.05F), 4 * ui.look.scale);
  const viz::Point after = from_screen(io.MousePos);
  centre_ = {centre_.x + before.x - after.x, centre_.y + before.y - after.y};
  framing = Framing::Manual;
}

void Canvas::reveal(const Ui& ui, const viz::Rect& rect) {
  const auto [min, max] = to_screen(rect);
  const bool legible = zoom_ >= readable_zoom * ui.look.scale * 0.6F;
  const bool across = legible && min.x >= view_.min.x && max.x <= view_.max.x;
  if (across && min.y >= view_.min.y && max.y <= view_.max.y) return;
  if (!legible) zoom_ = readable_zoom * ui.look.scale;
  centre_ = {across ? centre_.x : rect.center().x, rect.center().y};
  framing = Framing::Manual;
}

void Canvas::paint_box(const Look& look, const viz::Box& box) const {
  auto [min, max] = to_screen(box.rect);
  max = {std::max(max.x, min.x + 1), std::max(max.y, min.y + 1)};
  ImDrawList& list = *ImGui::GetWindowDrawList();
  if (!box.hollow)
    list.AddRectFilled(min, max, mix(look.fill(box.fill), look.line(box.fill), box.shade),
                       box.rounding * zoom_);
  if (box.line_width == 0 || (!box.hollow && max.y - min.y < 5)) return;
  list.PathRect({min.x + 0.5F, min.y + 0.5F}, {max.x - 0.5F, max.y - 0.5F}, box.rounding * zoom_);
  stroke_path(list, look.line(box.line), std::max(1.0F, box.line_width * zoom_), true,
              box.dashed ? 4 * zoom_ : 0);
}

void Canvas::paint_curve(const Look& look, const viz::Curve& curve) const {
  const std::vector<viz::Point>& points = curve.points;
  if (points.empty()) return;
  const auto [left, right] = std::ranges::minmax(points, {}, &viz::Point::x);
  const auto [top, bottom] = std::ranges::minmax(points, {}, &viz::Point::y);
  if (!shows_part_of({left.x - 10, top.y - 10, right.x - left.x + 20, bottom.y - top.y + 20})) return;
  ImDrawList& list = *ImGui::GetWindowDrawList();
  list.PathLineTo(to_screen(points[0]));
  for (size_t i = 1; i + 2 < points.size(); i += 3) {
    list.PathBezierCubicCurveTo(to_screen(points[i]), to_screen(points[i + 1]), to_screen(points[i + 2]));
  }
  const ImU32 color = look.line(curve.tone);
  stroke_path(list, color, std::max(1.0F, curve.width * zoom_), false, curve.dashed ? 4 * zoom_ : 0);
  if (const auto& arrow = curve.arrow) {
    list.AddTriangleFilled(to_screen((*arrow)[0]), to_screen((*arrow)[1]), to_screen((*arrow)[2]), color);
  }
}

void Canvas::paint(const Ui& ui, const viz::Drawing& drawing) const {
  const Look& look = ui.look;
  for (const viz::Box& box : drawing.boxes) {
    if (shows_part_of(box.rect)) paint_box(look, box);
  }
  for (const viz::Curve& curve : drawing.curves) paint_curve(look, curve);

  // ImGui sizes a font by its line height, and a drawing by its em.
  constexpr float sample = 64;
  const float lines_per_em =
      viz::letter_advance * sample / look.fonts.code->CalcTextSizeA(sample, FLT_MAX, 0, "0").x;
  for (const viz::Label& label : drawing.labels) {
    const float height = label.size * lines_per_em * zoom_;
    const float most_width = static_cast<float>(label.text.size()) * label.size;
    if (height < 4 || !shows_part_of({label.at.x, label.at.y - label.size, most_width, 2 * label.size}))
      continue;
    if (label.hides_curves) paint_box(look, {.rect = label.backing(), .fill = Tone::Canvas, .line_width = 0});
    const ImVec2 at = to_screen(label.at);
    // A whole size is drawn pixel for pixel, and so is sharp.
    const float size = height < 8 ? height : std::floor(height + 0.25F);
    ImGui::GetWindowDrawList()->AddText(label.bold ? look.fonts.strong_code : look.fonts.code, size,
                                        {std::round(at.x), std::round(at.y - size / 2)}, look.ink(label.tone),
                                        label.text.data(), label.text.data() + label.text.size());
  }
}

}  // namespace fusescope::gui
