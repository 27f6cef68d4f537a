#pragma once
#include <algorithm>

#include "gui/platform/surface.h"

namespace fusescope::gui {

/// Most of a screen, in the units of a window's size. Each of those is `scale` of the screen's pixels.
inline PixelSize most_of_screen(PixelSize pixels, float scale) {
  const auto most = [&](int extent, int least) {
    const auto all = static_cast<int>(static_cast<float>(extent) / std::max(scale, 1.0F));
    return std::max(all * 7 / 8, std::min(all, least));
  };
  return {most(pixels.width, 1366), most(pixels.height, 768)};
}

}  // namespace fusescope::gui
