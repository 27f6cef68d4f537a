// The colours of a heat map, and the map as a file.
#pragma once
#include "debug/numerics/heat_map.h"
#include "viz/export.h"

namespace fusescope::viz {

// Neither is near any colour of the two scales.
inline constexpr Color nan_color = {255, 40, 200};
inline constexpr Color infinity_color = {255, 120, 0};

/// Values of both signs run from blue through white to red, and all else from dark to light. Errors go by
/// their logarithm. The colours are the same in both themes.
class HeatScale {
 public:
  explicit HeatScale(const HeatMap& map);

  /// From 0 to 1 along the scale.
  [[nodiscard]] Color at(double part) const;
  [[nodiscard]] Color color_of(double heat) const;
  [[nodiscard]] std::string low_text() const;
  [[nodiscard]] std::string high_text() const;

 private:
  bool logarithmic_;
  bool diverging_;
  double high_;
  double low_;
};

/// `a cell: the largest of 4×32`; empty where each cell is one element.
std::string patch_text(const HeatMap& map);

/// SVG or PNG, with a title, the scale and the notes of `numerics`.
Result<std::string> export_heat_map(const Numerics& numerics, const HeatMap& map, ImageFormat format,
                                    Theme theme = Theme::Light);

}  // namespace fusescope::viz
