// What the reference knows of one element: its value, and how far a correct kernel may stray from it.
#pragma once
#include <array>
#include <cstdint>

namespace fusescope {

/// Which members count depends on the element type.
struct Bounds {
  /// The best estimate of a float, or of a complex number's real part.
  double value = 0;
  /// A float lies within [low, high], in which -0 is below +0. It is empty when it can only be NaN.
  double low = 0;
  double high = 0;
  /// A complex number lies within `radius` of (value, imag). An infinite radius allows anything.
  double imag = 0;
  double radius = 0;
  /// A bool or integer lies within [least, most].
  int64_t integer = 0;
  int64_t least = 0;
  int64_t most = 0;
  bool maybe_nan = false;
  /// The integer is `least`, `most`, or `least` plus one of `between`.
  bool is_listed = false;
  std::array<uint32_t, 3> between = {};
  /// The element whose value this is. Two with the same one are equal, however wide their bounds. 0 for none.
  uint64_t identity = 0;
};

}  // namespace fusescope
