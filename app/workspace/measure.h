// Running a schedule for the history: whether it is right, what it uses, and how long it takes.
#pragma once
#include <functional>
#include <optional>
#include <stop_token>

#include "run/run.h"
#include "workspace/history_rows.h"

namespace fusescope {

struct Measurement {
  NodeFacts facts;
  std::optional<Timing> timing;  ///< Only from a GPU, and without its `subject`.
  std::string device;            ///< The card, or "simulator"; empty if it did not run.
};

struct MeasureOptions {
  double time_limit_seconds = 10;
  double simulator_seconds = 3;
  /// Of the inputs and outputs. A fusion that no sizes bring below it is left unchecked.
  std::optional<int64_t> most_bytes;
  /// Whether a schedule that would pass the GPU's time limit is timed at smaller sizes, or not at all.
  bool may_reduce = true;
  std::stop_token stop;
  std::shared_ptr<const std::string> cuda;  ///< As for `RunOptions`.
  /// Gets a timing as soon as there is one, while its verdict is Pending.
  std::function<void(Measurement)> timed;
  std::function<void(const Diagnostic&)> warn;  ///< As for `RunOptions`.
};

/// Of a run on a GPU at the fusion's own sizes, without its `subject`.
std::optional<Timing> timing_of(const RunReport& report, const Fusion& fusion);

/// On the session's GPU, or without one in the simulator. Resources are always those at the fusion's own
/// sizes. Never throws.
Measurement measure(const Schedule& schedule, const Target& target, const MeasureOptions& options,
                    RunSession& session);

}  // namespace fusescope
