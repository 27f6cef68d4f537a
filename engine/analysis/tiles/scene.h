// One tensor of a kernel, and a chosen place in it: what a picture of tiles is drawn from.
#pragma once
#include <memory>

#include "analysis/tiles/holders.h"

namespace fusescope::tiles {

struct Scene {
  std::shared_ptr<const Tiles> tiles;  ///< All else points into it.
  TensorId tensor;
  std::vector<const Access*> accesses;
  Plane plane;
  Holder chosen;
  TileGrid grid;
};

/// Without a tensor that the kernel has, it shows the main one; without an element, its first. Fails with a
/// Note for an element that the kernel does not need.
Result<Scene> scene_of(std::shared_ptr<const Tiles> tiles, const Schedule& schedule, TensorId tensor = {},
                       const std::optional<Element>& element = {});

/// Reads `s[0, 70, 5]`. Leading indices that are left out are 0, and `s` alone names no element.
Result<std::pair<TensorId, std::optional<Element>>> parse_element(const Schedule& schedule,
                                                                  std::string_view text);
std::string element_text(const Schedule& schedule, TensorId tensor, const Element& element);

}  // namespace fusescope::tiles
