// The last search for a faster schedule, while it runs and after.
#pragma once
#include "tune/tune.h"
#include "workspace/views/history_rows.h"

namespace fusescope {

struct TuningView {
  NodeId from;           ///< Where the user stood.
  uint64_t subject = 0;  ///< The start node's key: the fusion and its sizes.
  double budget_seconds = 0;
  bool running = true;
  TuneReport report;  ///< Without `timed` until the start has a time.
  // Once it has ended, unless the fusion changed meanwhile.
  NodeId start_node;
  std::vector<NodeId> best_nodes;
};

}  // namespace fusescope
