// Where tensors can be other than 0, if some inputs are 0 outside a few boxes and all values are finite.
#pragma once
#include <optional>
#include <vector>

#include "fusion/fusion.h"

namespace fusescope {

/// For each axis, a first index and the one after the last.
using ElementBox = std::vector<std::pair<int64_t, int64_t>>;
/// None for anywhere.
using Support = std::optional<std::vector<ElementBox>>;

/// Fills in the results of the ops, given those of the inputs. Each may be wider than need be.
void propagate_supports(const Fusion& fusion, Table<TensorId, Support>& supports);

/// Those of the elements in any of the boxes, ascending.
std::vector<int64_t> offsets_in(std::span<const ElementBox> boxes, std::span<const int64_t> strides);

}  // namespace fusescope
