// What the makers publish of each card.
#pragma once
#include "target/target.h"

namespace fusescope {

struct DataSheet {
  std::string_view card;
  int capability = 0;
  int multiprocessors = 0;
  double gigabytes_per_second = 0;
  double megahertz = 0;
  double l2_megabytes = 0;
  double f32_teraflops = 0;
  /// Dense: 8-bit numbers, 16-bit floats summed in f32, tf32 and f64. 0 where there is no instruction.
  std::array<double, 4> tensor_teraflops = {};
};

/// That of the target's card if it is listed, and else that of its architecture's typical card.
const DataSheet& data_sheet(const Target& target);

}  // namespace fusescope
