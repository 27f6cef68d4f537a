// Which kernels of two schedules do the same work.
#pragma once
#include "lower/lower.h"

namespace fusescope::autoschedule {

/// For each kernel, the fusion's ops that it computes without folding them. One that lowering adds has those
/// of its neighbour.
using KernelOps = std::vector<std::vector<OpId>>;
KernelOps kernel_ops(const Schedule& schedule, const Lowered& lowered);

/// Ops that share a kernel in any of the schedules are in one region.
class Regions {
 public:
  explicit Regions(const Fusion& fusion);

  size_t of(OpId op);
  void join(std::span<const OpId> ops);
  void join_each(const KernelOps& kernels);

 private:
  std::vector<size_t> parents_;
};

}  // namespace fusescope::autoschedule
