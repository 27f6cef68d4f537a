// What lowering makes of one slice.
#pragma once
#include <set>

#include "lower/kernels/slice.h"
#include "lower/plan/plan.h"

namespace fusescope::lowering {

/// In the slice's own ids and placeholders. Its kernels are the slice's, idle ones too, and then those that
/// finish its outputs.
struct SliceCode {
  Slice slice;
  Target target;
  Lowered lowered;
  Table<TensorId, ir::BufferId> globals;  ///< Where each tensor lies in global memory, if it does.
  bool names_symbols = false;             ///< Some symbol has a placeholder in its name.
  std::set<int> used_hints;               ///< The `cache_hint` steps that found an access.
};

/// Fills the plan of a slice. `running` names each decision while it is made.
void make_decisions(Plan& plan, const Plan& whole, std::string_view& running);

/// Runs the decisions and passes. Sizes are assumed as in `whole`. Fails only with a Bug.
Result<SliceCode> run_passes(Slice slice, const Plan& whole);

}  // namespace fusescope::lowering
