// How near the estimate comes to measured cases, and the constants that bring it nearest.
#pragma once
#include "analysis/cost/fit.h"
#include "bench/estimate/cases.h"

namespace fusescope::bench {

struct CountedCase : estimate::TimedWork {
  Case measured;
};

/// Those that have a time. Without `compiled`, registers are guessed.
std::vector<CountedCase> counted(const std::vector<Case>& cases, bool compiled);

struct Accuracy {
  double median_error = 0;  ///< Of |estimate - time| / time.
  double ninth_decile_error = 0;
  /// Spearman's, among the schedules of one workload at one set of sizes; the mean over those.
  double rank_correlation = 0;
  double overall_correlation = 0;  ///< The same among all the cases.
  double within_twice = 0;
  /// The time of the schedule that the estimate ranks first, over the best one's; the geometric mean.
  double regret = 1;
};
Accuracy accuracy_of(std::span<const CountedCase> cases, const estimate::Constants& constants);

/// Prints them as model.h lists them.
estimate::Constants fit(std::span<const CountedCase> cases);

}  // namespace fusescope::bench
