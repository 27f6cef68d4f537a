#pragma once

#include "lower/plan/plan.h"

namespace fusescope::lowering {

/// Whether an elementwise stage in a kernel with tensor cores can fill all its registers, also past a ragged
/// edge, where nothing uses them. Registers that only some paths write stay alive through the next tile's
/// loops, and push the sums out.
bool needs_no_test(const Plan& plan, StageId stage);

}  // namespace fusescope::lowering
