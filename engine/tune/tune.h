// The tuner: a search over lists of steps, a small change at a time. It only writes steps.
#pragma once
#include <functional>
#include <span>

#include "tune/evaluator.h"

namespace fusescope {

inline constexpr double default_tune_seconds = 20;

struct Tuned {
  NotedSteps steps;
  std::vector<std::string> changes;  ///< From the start, in words.
  Score score;
  std::optional<CheckSummary> check;  ///< None until it is compared with the reference. Never Wrong.
  std::optional<Lineage> lineage;
  bool drops_users_steps = false;
};

struct TuneReport {
  std::string card;  ///< The card's name.
  Tuned start;
  /// Faster than the start and compared with the reference; the fastest first. Empty if there is none.
  std::vector<Tuned> best;
  /// How often the start and these were timed again, taking turns; their times are then the medians.
  int rounds = 0;
  struct Point {
    double seconds = 0;
    double time_us = 0;
  };
  std::vector<Point> timed;  ///< Each candidate that got a time, the start first, and when.
  /// Whether Auto was exact, if its schedule was among those timed.
  std::optional<bool> auto_was_exact;
  int skipped = 0;  ///< Refused, not launchable, or the same code as another.
  /// Those that faulted, hung or gave wrong values, and evaluators that were lost. All are Notes.
  std::vector<Diagnostic> failures;
  double seconds = 0;
  bool cancelled = false;

  [[nodiscard]] const Tuned& winner() const { return best.empty() ? start : best.front(); }
};

struct TuneOptions {
  /// For everything. Only the start is timed and checked however long that takes.
  double seconds = default_tune_seconds;
  double time_limit_seconds = 10;  ///< For the start's kernels. Other candidates get less.

  /// Of the first changes to the start, take only those that fall to this shard. It counts from 0.
  int shard = 0;
  int shards = 1;
  bool searches = true;  ///< Otherwise only the rivals compete with the start.
  /// Whole schedules that are tried first. Each is known by its one `changes`.
  std::vector<Tuned> rivals;
  int compilers = 0;  ///< Threads; by default, all cores but one.
  std::stop_token stop;
  /// After each candidate, on any thread but one at a time. Its `best` are checked, and can be kept.
  std::function<void(const TuneReport&)> progress;
};

/// Each evaluator works on a thread of its own. Fails if the start cannot be launched or is wrong, if no
/// evaluator is available, or with the Note `cancelled` before the start is known.
Result<TuneReport> tune(const std::shared_ptr<const Fusion>& fusion, const NotedSteps& start,
                        const Target& target, std::span<ScheduleEvaluator* const> evaluators,
                        const TuneOptions& options);

}  // namespace fusescope
