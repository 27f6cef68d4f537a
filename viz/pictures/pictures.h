// The four pictures of a schedule's kernels, and the facts that the window and `graph` draw them from.
#pragma once
#include <memory>

#include "analysis/kernels/kernel_graph.h"
#include "analysis/tiles/scene.h"
#include "analysis/timeline/timeline.h"
#include "base/enum_table.h"
#include "viz/palette.h"

namespace fusescope::viz {

enum class Picture : uint8_t { Kernels, Tiles, Memory, Timeline };
inline constexpr EnumTable<Picture> picture_names = {{{Picture::Kernels, "kernels"},
                                                      {Picture::Tiles, "tiles"},
                                                      {Picture::Memory, "memory"},
                                                      {Picture::Timeline, "timeline"}}};

struct PictureChoice {
  Picture picture = Picture::Kernels;
  int kernel = -1;  ///< By default that of the tensor, or else the slowest.
  TensorId tensor;
  std::optional<tiles::Element> element;  ///< Memory and Timeline are of its block, or else of the first.

  bool operator==(const PictureChoice&) const = default;
};

/// Only what the chosen picture needs is there.
struct PictureFacts {
  std::shared_ptr<const Schedule> schedule;
  std::shared_ptr<const Lowered> lowered;
  Target target;
  SizeValues sizes;
  KernelGraph graph;
  PictureChoice choice;
  int kernel = -1;  ///< The one that is drawn; -1 if there is none.
  std::shared_ptr<const tiles::Tiles> tiles;
  Result<tiles::Scene> scene = std::unexpected(Diagnostic());
  std::shared_ptr<const timeline::Timeline> timeline;  ///< Predicted.
  /// Of any block. Timeline draws it in place of a prediction for that block.
  std::shared_ptr<const timeline::Timeline> measured;

  [[nodiscard]] const timeline::Timeline& drawn_timeline() const;
  [[nodiscard]] timeline::TimelineOptions timeline_options(int64_t block) const;
};

/// `facts` has the members before `kernel`. What it has of the others is used again where it still holds.
PictureFacts with_picture(PictureFacts facts);

/// The bytes of an SVG or PNG file, or for a timeline of a `.json` file for Perfetto.
Result<std::string> picture_file(const PictureFacts& facts, std::string_view path,
                                 Theme theme = Theme::Light);

}  // namespace fusescope::viz
