// GPUs that are reached through commands of the user's, such as `ssh host`.
#pragma once
#include <span>

#include "driver/run.h"

namespace fusescope {

/// The GPU of a session whose worker is behind `runner`, asking again if there was none. A failure names
/// the runner.
Result<GpuDevice> reach(RunSession& session, const std::string& runner, const std::stop_token& stop = {});

struct Runners {
  std::vector<std::unique_ptr<RunSession>> sessions;  ///< Of those that were reached, in the order given.
  std::vector<Diagnostic> failures;                   ///< Of the others.
};

/// Starts them all at once. The sessions share the caches of `first`.
Runners reach_all(std::span<const std::string> runners, RunSession& first, const std::stop_token& stop = {});

}  // namespace fusescope
