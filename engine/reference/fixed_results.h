// Results that no data can make telling, because the fusion itself leaves them nothing else.
#pragma once
#include <stop_token>

#include "fusion/fusion.h"

namespace fusescope {

/// What is proved of all elements of an output, for any tensor inputs at the present sizes and scalars.
enum class Fixed : uint8_t {
  No,
  Value,  ///< Each has its one value, as in `x > x`, or keeps the one that it overwrites.
  Blank,  ///< Each is 0, infinite or NaN, as in `fmod(x, x)`.
};

/// Throws Failure when cancelled.
Fixed fixed_for_any_input(const Fusion& fusion, const Output& output, const std::stop_token& stop);

}  // namespace fusescope
