#include "autoschedule/regions.h"

#include <numeric>

#include "schedule/nest.h"

namespace fusescope::autoschedule {

KernelOps kernel_ops(const Schedule& schedule, const Lowered& lowered) {
  KernelOps ops(lowered.program.kernels.size());
  for (const StageId stage : running_order(schedule)) {
    const int kernel = lowered.tensors[schedule.stages[stage].tensor()].kernel;
    for (const Part& part : schedule.stages[stage].parts) {
      if (part.source && kernel >= 0) ops[kernel].push_back(part.source);
    }
  }
  for (size_t k = 1; k < ops.size(); ++k) {
    if (ops[k].empty()) ops[k] = ops[k - 1];
  }
  for (size_t k = ops.size(); k-- > 1;) {
    if (ops[k - 1].empty()) ops[k - 1] = ops[k];
  }
  return ops;
}

Regions::Regions(const Fusion& fusion) : parents_(fusion.ops.size()) {
  std::iota(parents_.begin(), parents_.end(), size_t{0});
}

size_t Regions::of(OpId op) {
  size_t at = op.index();
  while (parents_[at] != at) at = parents_[at] = parents_[parents_[at]];
  return at;
}

void Regions::join(std::span<const OpId> ops) {
  for (const OpId op : ops) {
    const size_t first = of(ops.front());
    parents_[of(op)] = first;
  }
}

void Regions::join_each(const KernelOps& kernels) {
  for (const std::vector<OpId>& ops : kernels) join(ops);
}

}  // namespace fusescope::autoschedule
