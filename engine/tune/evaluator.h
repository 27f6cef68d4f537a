// What tells Tune how fast a schedule is, and whether it is right.
#pragma once
#include <memory>
#include <optional>
#include <stop_token>

#include "driver/run.h"
#include "tune/variations.h"

namespace fusescope {

/// A schedule that can be launched.
struct Candidate {
  NotedSteps steps;
  Schedule schedule;
  ir::Program program;
  std::string cuda;
};

/// Fails with the first refusal or problem.
Result<Candidate> make_candidate(const Schedule& start, const NotedSteps& steps, const Target& target,
                                 LoweringCache* cache = nullptr);

struct Score {
  double time_us = 0;
  std::shared_ptr<const RunReport> run;  ///< Null where the time is an estimate.
};

/// How long one candidate may take.
struct Allowance {
  double limit_seconds = 10;  ///< For one run of its kernels.
  double timing_seconds = 1;
  std::stop_token stop;
};

/// One GPU, or something that stands in for one. Only `prepare` is called from several threads at once.
/// A failure that is Unavailable counts against the evaluator, and any other against the candidate.
class ScheduleEvaluator {
 public:
  virtual ~ScheduleEvaluator() = default;

  /// The card's name. Only evaluators of one name are comparable.
  virtual Result<std::string> name(const std::stop_token& stop) = 0;
  /// Whether the same candidate can get different times.
  [[nodiscard]] virtual bool is_noisy() const { return true; }
  /// Does what needs no GPU, for all the evaluators.
  virtual Result<void> prepare(const Candidate& candidate, const std::stop_token& stop) = 0;
  virtual Result<Score> time(const Candidate& candidate, const Allowance& allowance) = 0;
  /// Compares its outputs with the reference, and fails if they are wrong.
  virtual Result<CheckSummary> check(const Candidate& candidate, const Allowance& allowance) = 0;
};

/// Evaluators for several GPUs, as `tune` takes them.
class GpuEvaluators {
 public:
  void add(RunSession& session, const Target& target, uint64_t seed = 0);
  [[nodiscard]] std::span<ScheduleEvaluator* const> all() const { return pointers_; }

 private:
  std::vector<std::unique_ptr<ScheduleEvaluator>> owned_;
  std::vector<ScheduleEvaluator*> pointers_;
};

/// For the session's GPU. Further sessions should share the caches of the first.
std::unique_ptr<ScheduleEvaluator> gpu_evaluator(RunSession& session, const Target& target,
                                                 uint64_t seed = 0);

}  // namespace fusescope
