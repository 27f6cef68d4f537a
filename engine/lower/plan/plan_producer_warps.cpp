#include <algorithm>

#include "base/text.h"
#include "lower/plan/decisions.h"
#include "schedule/step_kinds.h"
#include "schedule/step_text.h"

namespace fusescope::lowering {
namespace {

StageId asking_stage(const Plan& plan, const KernelRun& kernel) {
  const auto asks = [&](StageId stage) { return plan.schedule.stages[stage].producer_warps_step >= 0; };
  const auto found = std::ranges::find_if(kernel.stages, asks);
  return found == kernel.stages.end() ? StageId() : *found;
}

std::string obstacle_to_producer_warps(const Plan& plan, int number) {
  const KernelRun& kernel = plan.kernels[number];
  if (!std::ranges::contains(plan.tma_pipelines, number, &TmaPipeline::kernel))
    return "its kernel loads nothing `via tma`";
  if (kernel.used.has(Parallel::TIDz) ||
      plan.program.kernels[number].launch[index_of(Parallel::TIDx)].constant() % warp_size != 0)
    return "they are one more row along TIDy, which needs whole warps along TIDx and no TIDz";
  for (const StageId stage : kernel.stages) {
    const StageRun& run = plan.stages[stage];
    const auto is_read_by_other_blocks = [&](const Use& use) {
      const StageRun& reader = plan.stages[use.reader];
      return reader.kernel == number && (reader.crossing[use.read] & Dimensions::blocks());
    };
    if ((run.reduced & kernel.used) ||
        std::ranges::any_of(plan.nest.stages[stage].uses, is_read_by_other_blocks))
      return cat(plan.quoted(stage),
                 " joins the results of several threads or blocks, at barriers that they would miss");
  }
  return {};
}

ProducerWarps producer_warps(const Plan& plan, int kernel, const Origin& origin) {
  ProducerWarps warps{kernel, origin};
  for (const StageId stage : plan.kernels[kernel].stages)
    warps.resident_blocks = std::max(warps.resident_blocks, plan.schedule.stages[stage].resident_blocks);
  if (plan.target.name == "sm_90a") warps.movable_registers = plan.target.registers_per_multiprocessor;
  return warps;
}

}  // namespace

void plan_producer_warps(Plan& plan) {
  for (int number = 0; std::cmp_less(number, plan.kernels.size()); ++number) {
    const StageId stage = asking_stage(plan, plan.kernels[number]);
    if (!stage) continue;
    const std::string obstacle = obstacle_to_producer_warps(plan, number);
    const Origin origin{.tensor = plan.schedule.stages[stage].tensor(),
                        .step = plan.schedule.stages[stage].producer_warps_step};
    if (obstacle.empty()) {
      plan.producer_warps.push_back(producer_warps(plan, number, origin));
      continue;
    }
    // A copy that has a problem of its own is the cause.
    if (std::ranges::any_of(plan.kernels[number].stages, [&](StageId copy) {
          return plan.schedule.stages[copy].via == CopyVia::Tma && !plan.stages[copy].tma &&
                 !plan.stages[copy].empty;
        }))
      continue;
    plan.findings.problem("warp-specialize-impossible",
                          cat(plan.quoted(stage), " asks for warps that only load, but ", obstacle), {origin},
                          {fix_by(steps::WarpSpecialize{.tensor = plan.schedule.name_of(stage), .off = true},
                                  "lets one of the others load")});
  }
}

}  // namespace fusescope::lowering
