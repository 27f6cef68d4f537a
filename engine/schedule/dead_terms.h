// The terms that a mask leaves out of a reduction, which `skip` need not compute.
//
// With `x = where(j <= i, s, -inf)`, the element is -inf where `j > i`. Then so is `x - m`, its exponential
// is 0, and so is each product with that. The maximum of `x` and the sums of both get their identity there.
#pragma once

#include "schedule/positions.h"

namespace fusescope {

struct DeadTerms {
  Expr where;       ///< On the stage's root symbols, and those of `lengths`.
  Lengths lengths;  ///< They are the same for all terms of a result.
};

/// Where all its parts' terms change nothing, as long as what the mask hides is finite.
DeadTerms dead_terms(const Schedule& schedule, StageId reduction);

/// The depths of the loops that the stage's own `skip` steps name, each with its step.
std::vector<std::pair<int, int>> skipped_depths(const Schedule& schedule, StageId stage);
/// All that reduce along one of those loops.
std::vector<StageId> stages_that_skip(const Schedule& schedule, StageId stage);

}  // namespace fusescope
