// Long lists, of which only the rows in view are drawn.
#pragma once
#include <algorithm>
#include <cmath>
#include <vector>

#include "gui/ui.h"

namespace fusescope::gui {

/// Rows of one height, from the cursor down. Ends by making room for all of them.
class EvenRows {
 public:
  EvenRows(Ui& ui, size_t count, float height, float width = 0)
      : origin_(ImGui::GetCursorScreenPos()),
        count_(count),
        height_(height),
        width_(width),
        all_(ui.probe.enabled()) {
    const float top = ImGui::GetWindowPos().y - origin_.y;
    first_ = static_cast<size_t>(std::max(0.0F, top / height));
    last_ =
        std::min(count, static_cast<size_t>(std::max(0.0F, (top + ImGui::GetWindowHeight()) / height + 1)));
  }
  EvenRows(const EvenRows&) = delete;
  EvenRows& operator=(const EvenRows&) = delete;
  ~EvenRows() {
    ImGui::SetCursorScreenPos(origin_);
    ImGui::Dummy({width_, static_cast<float>(count_) * height_});
  }

  /// Calls `draw(row, in_view)` with the cursor at the row. Rows out of view are visited only for a
  /// script, which may ask for any of them.
  template <class Draw>
  void for_each(Draw draw) const {
    for (size_t row = all_ ? 0 : first_; row < (all_ ? count_ : last_); ++row) {
      ImGui::SetCursorScreenPos(corner(row));
      draw(row, row >= first_ && row < last_);
    }
  }

  [[nodiscard]] ImVec2 corner(size_t row) const {
    return {origin_.x, origin_.y + static_cast<float>(row) * height_};
  }
  /// Whether all of the row can be seen.
  [[nodiscard]] bool shows(size_t row) const {
    const float top = corner(row).y - ImGui::GetWindowPos().y;
    return top >= 0 &&
           top + height_ + (width_ > 0 ? ImGui::GetStyle().ScrollbarSize : 0) <= ImGui::GetWindowHeight();
  }
  /// Scrolls, if it must, so that the row is `part` of the way down the view.
  void reveal(size_t row, float part = 0.5F) const {
    if (!shows(row)) ImGui::SetScrollFromPosY(corner(row).y + height_ * part - ImGui::GetWindowPos().y, part);
  }

 private:
  ImVec2 origin_;
  size_t count_;
  float height_;
  float width_;
  bool all_;
  size_t first_ = 0;
  size_t last_ = 0;
};

/// Rows of any height. One that is out of view takes the room that it took when it was last drawn.
class UnevenRows {
 public:
  /// For when the rows have changed.
  void forget() { heights_.clear(); }
  /// Scrolls to the row in the next `for_each`, unless all of it is in view.
  void reveal(size_t row) { wanted_ = row; }

  template <class Draw>
  void for_each(Ui& ui, size_t count, Draw draw) {
    if (const float width = ImGui::GetContentRegionAvail().x; width != std::exchange(width_, width)) forget();
    heights_.resize(count, 0);
    for (size_t row = 0; row < count; ++row) {
      float& height = heights_[row];
      const float screen_top = ImGui::GetCursorScreenPos().y - ImGui::GetWindowPos().y;
      if (wanted_ == row && (screen_top < 0 || screen_top + height > ImGui::GetWindowHeight())) {
        ImGui::SetScrollFromPosY(screen_top, 0.3F);
      }
      if (height > 0 && !ui.probe.enabled() && !ImGui::IsRectVisible({1, height})) {
        ImGui::Dummy({0, height - ImGui::GetStyle().ItemSpacing.y});
        continue;
      }
      const float top = ImGui::GetCursorPosY();
      ImGui::PushID(static_cast<int>(row));
      draw(row);
      ImGui::PopID();
      height = ImGui::GetCursorPosY() - top;
    }
    wanted_.reset();
  }

 private:
  std::vector<float> heights_;
  float width_ = 0;
  std::optional<size_t> wanted_;
};

/// Tells when a part of the snapshot has been replaced. It holds the old part, so no new one can
/// take its address.
template <class Part>
class Watch {
 public:
  bool changed(const std::shared_ptr<const Part>& part) { return std::exchange(seen_, part) != part; }

 private:
  std::shared_ptr<const Part> seen_;
};

}  // namespace fusescope::gui
