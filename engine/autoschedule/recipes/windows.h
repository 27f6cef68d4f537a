// What the recipes for convolutions share: finding the window, and keeping it in registers.
#pragma once
#include "autoschedule/recipes/recipes.h"

namespace fusescope::autoschedule {

struct Stencil {
  TensorId source;
  int64_t taps = 0;
  /// For each root along which neighbours share taps: how many each has, and how far apart they lie.
  std::map<AxisId, std::pair<int64_t, int64_t>> reach;
};

/// The last tensor on the way to the stage of which each result takes the most neighbours, if any.
Stencil find_stencil(const StepWriter& writer, StageId stage);
/// The same for sums of one shape that take a tap each, as the gradient of a convolution's weights does.
Stencil find_stencil_of_sums(const StepWriter& writer, std::span<const StageId> sums);

/// Near `wanted`, and such that little of the last piece hangs over.
int64_t even_piece(int64_t length, int64_t wanted);
/// The most iterations of the stage that are still unrolled. With more, the window would leave the registers.
int64_t most_in_patch(const StepWriter& writer, StageId stage);

/// Loads the window inside the first `depth` loops of `reader`; in vectors if no tap lies along them.
void hold_window(StepWriter& writer, StageId reader, const Stencil& stencil, int depth, bool has_vectors);

}  // namespace fusescope::autoschedule
