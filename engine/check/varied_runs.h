// What follows a run that matched the reference and still leaves a doubt. A result that no input can change
// needs no more. For the others the reference alone tries seeds of varied data, and the kernels run only on
// those that would show something new.
#pragma once
#include <functional>

#include "reference/check.h"

namespace fusescope {

struct VariedRuns {
  double seconds = 0;      ///< For all tries and runs, by estimates that are the same on every machine.
  double run_seconds = 0;  ///< Of one run.
  std::vector<InexactOp> inexact;
  /// Checks the kernels on `Data::Varied`. None if these data make an index that leaves its table.
  std::function<std::optional<CheckReport>(uint64_t seed)> run;
  std::stop_token stop;
};

/// `first` has no fault. Returns it with the doubts that remain, or else the report of a run that has one.
CheckReport settle_doubts(const Fusion& fusion, CheckReport first, const VariedRuns& how);

}  // namespace fusescope
