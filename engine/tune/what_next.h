// The changes to a schedule that the estimate says help most.
#pragma once
#include "tune/variations.h"

namespace fusescope {

struct AnalysisCache;

struct Suggestion {
  std::string what;  ///< ``with `pipeline tile 2` ``
  NotedSteps steps;  ///< The whole schedule.
  size_t kept = 0;   ///< So many of the first steps are as they were.
  double time_us = 0;
};

/// Every time is an estimate, with guessed registers.
struct WhatNext {
  double time_us = 0;
  double floor_us = 0;
  std::vector<Suggestion> suggestions;  ///< The fastest first. Each gains 3% or more.
  int tried = 0;
};

struct NextOptions {
  size_t count = 5;
  LoweringCache* lowered = nullptr;
  AnalysisCache* analysed = nullptr;
  Progress progress;
};

/// It weighs what Tune would try, first steps for loops that have none, and Auto's schedules. Only those of
/// Auto change numerics. Fails if `steps` cannot be launched.
Result<WhatNext> what_next(const std::shared_ptr<const Fusion>& fusion, const NotedSteps& steps,
                           const Target& target, const NextOptions& options = {});

}  // namespace fusescope
