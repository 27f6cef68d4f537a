// A tensor divided as the schedule divides it, from the grid down to a lane's registers, and beside it all
// that the chosen block reads and writes.
#pragma once
#include "analysis/tiles/scene.h"
#include "viz/drawing.h"

namespace fusescope::viz {

/// A rectangle of a picture that shows a patch of a tensor.
struct TileView {
  std::string name;  ///< `grid`, `block`, `warp`, `reads/q`
  Rect rect;
  tiles::Patch window;
  tiles::Plane plane;
  std::vector<const tiles::Access*> accesses;
  tiles::Element through;  ///< Has the indices of the other axes.
  std::string caption;

  [[nodiscard]] tiles::Element element_at(Point point) const;
  /// The part of it that is in the window, and never too thin to see.
  [[nodiscard]] Rect rect_of(const tiles::Patch& patch) const;
};

struct TilesPicture {
  Drawing drawing;
  std::vector<TileView> views;
  std::string answer;  ///< Who has the chosen element.
};

struct TilesPictureOptions {
  Point size;                             ///< It is taller if it must be.
  const tiles::Holder* chosen = nullptr;  ///< In place of the scene's own.
  const tiles::Point* hovered = nullptr;  ///< Another block and turn, whose reads and writes are shown.
};

TilesPicture tiles_picture(const tiles::Scene& scene, const Schedule& schedule,
                           const TilesPictureOptions& options);

}  // namespace fusescope::viz
