// Which inputs would turn whole results into NaN if they were normal: those under a `log`, say, that is
// summed.
#pragma once
#include "fusion/fusion.h"

namespace fusescope {

/// Marks the tensors whose values should lie between 0 and 1. Where no reduction spreads a NaN, the other
/// elements still tell, and negative data tests more.
Table<TensorId, bool> wanted_in_unit_interval(const Fusion& fusion);

}  // namespace fusescope
