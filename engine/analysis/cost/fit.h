// The constants that bring the estimate nearest to measured times.
#pragma once
#include "analysis/cost/model.h"

namespace fusescope::estimate {

/// The kernels of one program, and the time of them all.
struct TimedWork {
  std::vector<KernelWork> kernels;
  double time_us = 0;
  Card card;

  [[nodiscard]] double estimate_us(const Constants& constants) const;
};

/// Starts from the usual ones. Moving has a price, so a constant on which the times say little stays.
Constants fit_constants(std::span<const TimedWork> timed);

/// Of |estimate - time| / time, ascending.
std::vector<double> relative_errors(std::span<const TimedWork> timed, const Constants& constants);

}  // namespace fusescope::estimate
