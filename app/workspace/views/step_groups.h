// A long schedule's steps, in runs that can be folded: by kernel, and within a kernel by phase.
#pragma once
#include "workspace/snapshot.h"

namespace fusescope {

struct StepGroup {
  std::string title;  ///< `Kernel 3`, `Copies`
  int kernel = -1;    ///< -1 for the steps before any kernel's, and where there is only one.
  int parent = -1;    ///< A phase's kernel, among the groups before it.
  std::vector<NodeId> nodes;
};

/// In the order of their first steps. None for a schedule that is short enough to read.
std::vector<StepGroup> step_groups(const Analysis& analysis);

}  // namespace fusescope
