// Refits the estimate's constants to one GPU.
#pragma once
#include "tune/evaluator.h"

namespace fusescope {

struct Calibration {
  Target target;  ///< With the new constants.
  int fitted = 0;
  int judged = 0;  ///< Schedules that had no part in the fit. The median errors are theirs.
  double error_before = 0;
  double error_after = 0;
};

/// Times Auto's candidates for a set of ordinary fusions, and changes of them, for about `seconds`.
Result<Calibration> calibrate(Target target, ScheduleEvaluator& evaluator, double seconds,
                              const Progress& progress = {});

}  // namespace fusescope
