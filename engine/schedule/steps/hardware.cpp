// The steps that say how the same loops use the GPU.
#include "base/text.h"
#include "schedule/step_call.h"
#include "schedule/step_kinds.h"

namespace fusescope::steps {

Result<void> Reverse::apply(StepCall& call) const {
  call.stage().domain.axes[call.axis(axis)].reversed = true;
  return {};
}

Result<void> Cluster::apply(StepCall& call) const {
  if (!call.stage().is_reduction() && !call.stage().is_running_scan()) {
    return call.refuse(
        "cluster-not-reduction",
        cat(call.quoted(), " is not a reduction or a scan, so its blocks have nothing to exchange"));
  }
  call.stage().cluster_step = off ? -1 : call.step;
  return {};
}

Result<void> Multicast::apply(StepCall& call) const {
  if (call.stage().via != CopyVia::Tma)
    return call.refuse("multicast-not-tma",
                       cat(call.quoted(), " is not a copy `via tma`, and no other can reach several blocks"));
  call.stage().multicast_step = off ? -1 : call.step;
  return {};
}

Result<void> WarpSpecialize::apply(StepCall& call) const {
  call.stage().producer_warps_step = off ? -1 : call.step;
  return {};
}

Result<void> Lag::apply(StepCall& call) const {
  if (!is_matmul(call.stage().kind()))
    return call.refuse("lag-not-matmul",
                       cat(call.quoted(), " is not a matmul, and only tensor cores run in the background"));
  call.stage().lag_step = off ? -1 : call.step;
  return {};
}

Result<void> Alternate::apply(StepCall& call) const {
  call.stage().alternate_step = off ? -1 : call.step;
  return {};
}

Result<void> Pingpong::apply(StepCall& call) const {
  call.stage().pingpong_step = off ? -1 : call.step;
  return {};
}

Result<void> SetCacheHint::apply(StepCall& call) const {
  if (!call.stage_id() && call.schedule.fusion->tensors[call.subject].is_scalar())
    return call.refuse("hint-scalar", cat(call.quoted(), " is a scalar, which is not in global memory"));
  call.schedule.cache_hints.push_back({.tensor = call.subject,
                                       .user = user ? call.schedule.find(*user) : TensorId(),
                                       .hint = hint,
                                       .step = call.step});
  return {};
}

Result<void> LaunchBounds::apply(StepCall& call) const {
  constexpr int64_t most_blocks = 1024;
  if (blocks.value > most_blocks) {
    return call.refuse("launch-bounds-count", cat("no multiprocessor holds ", blocks.value, " blocks"),
                       {fix_by(LaunchBounds{tensor, 2}, "leaves registers for two")});
  }
  call.stage().resident_blocks = static_cast<int>(blocks.value);
  return {};
}

}  // namespace fusescope::steps
