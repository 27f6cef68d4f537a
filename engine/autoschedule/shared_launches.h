// Independent small kernels, launched as one.
#pragma once
#include "autoschedule/step_writer.h"

namespace fusescope::autoschedule {

/// Lowering joins unrelated kernels that are launched alike. This gives small ones the same grid, and lowers
/// them again.
void share_launches(StepWriter& writer, Lowered& lowered, const AutoOptions& options);

}  // namespace fusescope::autoschedule
