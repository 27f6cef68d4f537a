#include <algorithm>

#include "algebra/print.h"
#include "base/text.h"
#include "lower/passes/deal_out_iterations.h"
#include "lower/plan/decisions.h"
#include "lower/plan/unfit.h"
#include "schedule/step.h"
#include "schedule/step_kinds.h"

namespace fusescope::lowering {
namespace {

bool uses_wgmma(const StageRun& run) {
  return run.matmul && run.matmul->instruction.family == MatrixFamily::Wgmma;
}

void check_lagged_tile(const Plan& plan, StageId matmul, StageId tile, int depth) {
  const StageRun& made = plan.stages[tile];
  if (made.storage_depth <= depth && made.tma_pipeline < 0) return;
  if (made.tma_pipeline < 0)
    unfit(cat("threads fill ", plan.quoted(tile), " again while it would be read; load that `via tma`"));
  if (made.storage_depth <= depth) return;
  if (made.pipeline_depth < 2)
    unfit(cat(plan.quoted(tile), " has one stage"),
          {fix_by(steps::Pipeline{plan.schedule.name_of(tile), 2}, "gives it two")});
  for (const Use& use : plan.nest.stages[tile].uses) {
    if (use.reader != matmul) unfit(cat(plan.quoted(use.reader), " also reads ", plan.quoted(tile)));
  }
}

void plan_fragment_lag(Plan& plan, StageId id, const Origin& origin) {
  const StageRun& run = plan.stages[id];
  std::vector<int> steps;
  for (int depth = plan.nest.stages[id].reduction_depth(); depth < run.matmul->fragment_depth; ++depth) {
    if (is_launched(plan.loop(id, depth).parallel) || run.indices.loops[depth].is_constant()) continue;
    if (!run.domain.loop(depth).is_reduction())
      unfit("a loop over its results lies between its steps along K");
    steps.push_back(depth);
  }
  if (steps.empty() || steps.back() < run.matmul->batch_depth ||
      !run.domain.loop(steps.back()).extent.is_constant() ||
      run.domain.loop(steps.back()).extent.constant() % 2 != 0)
    unfit(
        "it has no loop of its own with an even number of steps along K, for two sets of fragments to take "
        "in turn");
  if (run.rescale_depth > 0) unfit("its sums are rescaled between its steps");
  if (!run.matmul->guard.is_true())
    unfit("some of its instructions are left out; split by factors that divide");
  plan.lagged_fragments.push_back(
      {run.kernel, plan.turn_of(id, steps.front()), plan.turn_of(id, steps.back()), origin});
}

void plan_lag(Plan& plan, StageId id, const Origin& origin) {
  const StageRun& run = plan.stages[id];
  if (!run.matmul) unfit("it does not use tensor cores, which alone run in the background");
  if (!uses_wgmma(run)) return plan_fragment_lag(plan, id, origin);
  int depth = run.matmul->batch_depth - 1;
  while (depth >= 0 && is_launched(plan.loop(id, depth).parallel)) --depth;
  if (depth < 0 || !run.domain.loop(depth).is_reduction())
    unfit("it does not get its operands in a serial loop that it reduces");
  LaggedMatmul lagged{.kernel = run.kernel, .loop = plan.turn_of(id, depth), .origin = origin};
  if (lagged.loop.is_constant()) return;
  lagged.has_loading_warp = std::ranges::contains(plan.producer_warps, run.kernel, &ProducerWarps::kernel);
  std::vector<StageId> work;
  for (const StageId stage : plan.sequence) {
    if (plan.nest.common_depth(stage, id) > depth && !plan.stages[stage].tma) work.push_back(stage);
  }
  if (work.back() != id) unfit(cat(plan.quoted(work.back()), " comes after it in that loop"));
  if (work.size() == 1 && run.matmul->operands[0].tile) unfit("its loop has nothing else to do meanwhile");
  for (const Read& read : plan.nest.stages[id].reads.reads) {
    const StageId source = plan.schedule.tensors[read.tensor].stage;
    if (!source || read.kind != Read::Kind::Stored || plan.stages[source].kernel != run.kernel) continue;
    const int pipeline = plan.stages[source].tma_pipeline;
    if (pipeline >= 0 || std::ranges::contains(run.matmul->operands, source, &OperandPlan::tile))
      check_lagged_tile(plan, id, source, depth);
    if (pipeline < 0 || plan.tma_pipelines[pipeline].loop != lagged.loop) continue;
    const TmaPipeline& own = plan.tma_pipelines[pipeline];
    lagged.mbarriers.insert(lagged.mbarriers.end(), {own.full_barriers, own.empty_barriers});
  }
  plan.require(less(0, run.domain.loop(depth).extent), "a loop with a lagging matmul has an iteration");
  plan.lagged.push_back(std::move(lagged));
}

void plan_turns(Plan& plan, int kernel, const Origin& origin) {
  constexpr int64_t most_groups = 4;
  const std::array<Expr, 6>& launch = plan.program.kernels[kernel].launch;
  const Expr& groups = launch[index_of(Parallel::TIDy)];
  if (std::ranges::none_of(plan.kernels[kernel].stages,
                           [&](StageId stage) { return uses_wgmma(plan.stages[stage]); }))
    unfit("its kernel has no wgmma");
  if (!launch[index_of(Parallel::TIDx)].is(warpgroup_threads) || !launch[index_of(Parallel::TIDz)].is(1) ||
      !groups.is_constant() || groups.constant() < 2 || groups.constant() > most_groups)
    unfit(cat("that takes 2 to ", most_groups, " warpgroups along TIDy, and its kernel has ",
              to_string(groups)));
  if (!std::ranges::contains(plan.turns, kernel, &Turns::kernel))
    plan.turns.push_back({kernel, static_cast<int>(groups.constant()), origin});
}

/// Nothing may pass from one iteration to the next, which runs in other threads.
void check_iterations_apart(const Plan& plan, StageId asking, int depth, StageId id) {
  const StageRun& run = plan.stages[id];
  const Stage& stage = plan.schedule.stages[id];
  if (run.tma_pipeline >= 0 && plan.tma_pipelines[run.tma_pipeline].loop.is_constant()) return;
  if (plan.nest.common_depth(asking, id) <= depth)
    unfit(cat(plan.quoted(id), " is computed outside that loop"));
  if (run.domain.loop(depth).is_reduction() || stage.is_running_scan() || stage.loops_over_source())
    unfit(cat("the iterations of ", plan.quoted(id), " depend on each other"));
  if (run.tma_pipeline >= 0) return;
  if (run.memory == Memory::Global || run.pipeline_depth > 1 ||
      (run.memory != Memory::Auto && run.storage_depth <= depth))
    unfit(cat(plan.quoted(id), " is kept from one iteration to the next"));
}

void plan_pingpong(Plan& plan, StageId id, const Origin& origin) {
  const StageRun& run = plan.stages[id];
  if (!uses_wgmma(run)) unfit("it does not use wgmma");
  const Expr threads = product(std::span(plan.program.kernels[run.kernel].launch).last(3));
  if (!threads.is(warpgroup_threads))
    unfit(cat("its kernel must be scheduled for one, and has ", to_string(threads), " threads"));
  const auto warps = std::ranges::find(plan.producer_warps, run.kernel, &ProducerWarps::kernel);
  if (warps == plan.producer_warps.end())
    unfit("no warps of their own load its tiles",
          {fix_by(steps::WarpSpecialize{plan.schedule.name_of(id)}, "adds them")});
  int depth = 0;
  while (depth < run.matmul->depth &&
         (is_launched(plan.loop(id, depth).parallel) || run.indices.loops[depth].is_constant()))
    ++depth;
  if (depth >= plan.nest.stages[id].reduction_depth()) return;  // A block has one tile.
  if (plan.loop(id, depth).parallel != Parallel::Serial)
    unfit(cat("its loop over tiles is ", name_of(plan.loop(id, depth).parallel)));
  for (const StageId stage : plan.kernels[run.kernel].stages) check_iterations_apart(plan, id, depth, stage);
  for (const auto& [loop, skipped] : plan.skipped) {
    if (skipped.earlier_turns && plan.stages[loop.stage].kernel == run.kernel)
      unfit("`skip` gives its iterations unequal shares of the pipeline");
  }
  warps->dealt_loop = plan.turn_of(id, depth);
  warps->dealt_origin = origin;
}

}  // namespace

void plan_overlaps(Plan& plan) {
  for (const StageId id : plan.sequence) {
    const Stage& stage = plan.schedule.stages[id];
    const auto attempt = [&](int step, std::string_view code, std::string_view wish, const Step& off,
                             const auto& decide) {
      if (step < 0 || (stage.tensorized && !plan.stages[id].matmul)) return;
      const Origin origin{.tensor = stage.tensor(), .step = step};
      try {
        decide(origin);
      } catch (Failure& failure) {
        Diagnostic& why = failure.why.front();
        why.fixes.push_back(fix_by(off, "does without"));
        plan.findings.problem(code, cat(plan.quoted(id), wish, ", but ", why.message), {origin},
                              std::move(why.fixes));
      }
    };
    const std::string& name = plan.schedule.name_of(id);
    attempt(stage.lag_step, "lag-impossible", " is to run one iteration behind", steps::Lag{name, true},
            [&](const Origin& origin) { plan_lag(plan, id, origin); });
    attempt(stage.alternate_step, "alternate-impossible", " asks for warpgroups that take turns",
            steps::Alternate{name, true},
            [&](const Origin& origin) { plan_turns(plan, plan.stages[id].kernel, origin); });
    attempt(stage.pingpong_step, "pingpong-impossible", " is to deal its tiles out to two warpgroups",
            steps::Pingpong{name, true}, [&](const Origin& origin) { plan_pingpong(plan, id, origin); });
  }
}

}  // namespace fusescope::lowering
