// Walks the tree of loops, and puts each stage's allocations and statements where they belong in it.
#include <algorithm>

#include "base/text.h"
#include "lower/emit/emit.h"
#include "lower/emit/matmul_nest.h"
#include "lower/emit/reduction_nest.h"
#include "lower/emit/scan_nest.h"
#include "lower/emit/stage_loops.h"
#include "lower/emit/stage_values.h"
#include "lower/emit/tma_copies.h"
#include "lower/emit/updates.h"
#include "lower/plan/loaded_lengths.h"
#include "lower/plan/stage_predicates.h"
#include "lower/plan/untested_stages.h"
#include "lower/rewriting.h"

namespace fusescope::lowering {
namespace {

class NestEmitter {
 public:
  NestEmitter(const Plan& plan, ReductionFunctions& functions) : plan_(plan), functions_(functions) {}

  void emit_kernel(Code& code, int kernel) {
    for (const auto& [id, loop] : plan_.skipped) {
      if (loop.earlier_turns && plan_.stages[id.stage].kernel == kernel)
        turn_counts_[&loop] =
            code.from(plan_.origin_of(id.stage)).variable("turns", ir::constant(int64_t{0}, DType::I64));
    }
    emit(code, plan_.kernels[kernel].stages, 0);
  }

 private:
  /// `stages` share their first `depth` loops, inside which `code` lies.
  void emit(Code& code, std::span<const StageId> stages, int depth) {
    while (!stages.empty()) {
      size_t count = 1;
      while (count < stages.size() && plan_.nest.common_depth(stages.front(), stages[count]) > depth) ++count;
      emit_group(code, stages.first(count), depth);
      stages = stages.subspan(count);
    }
  }

  /// From here on the stage has no more loops, or they are one instruction.
  [[nodiscard]] int opaque_depth(StageId stage) const {
    const StageRun& run = plan_.stages[stage];
    return run.matmul ? run.matmul->depth : plan_.loop_count(stage) - (run.tma ? 2 : 0);
  }

  /// One loop with all that is in it, or one stage that has no more loops.
  void emit_group(Code& code, std::span<const StageId> stages, int depth) {
    const auto each = [&](void (NestEmitter::*part)(Code&, StageId, int)) {
      for (const StageId stage : stages) {
        const StageRun& run = plan_.stages[stage];
        if (run.empty) continue;
        Code own = code.from(plan_.origin_of(stage));
        const auto write = [&](Code& into) { (this->*part)(into, stage, depth); };
        // A pipeline moves all of a stage's code but its allocation.
        if ((run.pipeline_depth > 1 || run.tma_pipeline >= 0) && part != &NestEmitter::before_loop) {
          own.produce(plan_.buffers[plan_.schedule.stages[stage].tensor()].on_chip, write);
        } else {
          write(own);
        }
      }
    };
    each(&NestEmitter::before_loop);
    const StageId last = stages.back();
    if (depth == opaque_depth(last)) {
      each(&NestEmitter::compute);
    } else if (stages.size() == 1 && reductions_.contains(last) && reductions_.at(last).is_rank_loop(depth)) {
      // Only its first iteration takes terms.
      ir::Block first;
      Code inside(code.program(), first, code.origin());
      emit(inside, stages, depth + 1);
      if (const Expr& rank = plan_.stages[last].indices.loops[depth]; !rank.is_constant())
        substitute_in(first, rank, 0);
      prune(first);
      code.append(std::move(first));
    } else if (const SkippedLoop* skipped = plan_.skipped_loop(last, depth)) {
      emit_live_iterations(code, stages, depth, *skipped);
    } else {
      stage_loop(plan_, code, last, depth, [&](Code& inside) { emit(inside, stages, depth + 1); });
    }
    each(&NestEmitter::after_loop);
  }

  void emit_live_iterations(Code& code, std::span<const StageId> stages, int depth, const SkippedLoop& loop) {
    const StageRun& run = plan_.stages[stages.back()];
    Code own = code.from(plan_.origin_of(stages.back(), run.domain.loops[depth]));
    load_lengths(plan_, own, loop.lengths);
    for (const ir::Let& bound : loop.bounds) own.add(bound);
    if (loop.earlier_turns) {
      const ir::Element count = turn_counts_.at(&loop);
      own.add(ir::Let{*loop.earlier_turns, own.load(count)});
      own.store(count, ir::index_value(*loop.earlier_turns + loop.trips, DType::I64));
    }
    ir::Block body;
    Code inside(code.program(), body, own.origin());
    emit(inside, stages, depth + 1);
    ir::for_each_block(body, [&](ir::Block& block) {
      for (ir::Statement& statement : block) {
        if (auto* branch = statement.as<ir::If>())
          branch->predicate.erase_if(
              [&](const ir::Conjunct& test) { return implies(loop.known, test.holds); });
      }
    });
    prune(body);
    substitute_in(body, run.indices.loops[depth], loop.first + loop.turn);
    own.loop(loop.turn, loop.trips, Parallel::Serial, [&](Code& turn) { turn.append(std::move(body)); });
  }

  void before_loop(Code& code, StageId stage, int depth) {
    const StageRun& run = plan_.stages[stage];
    const Stage& declared = plan_.schedule.stages[stage];
    // A pipeline's copies outlive an iteration of its loop.
    const bool is_pipelined = run.pipeline_depth > 1;
    if (run.memory != Memory::Auto && run.tma_pipeline < 0 &&
        depth == run.storage_depth - (is_pipelined ? 1 : 0)) {
      await_tma_stores(plan_, code, stage);
      for (const TensorId result : declared.results()) {
        const ir::BufferId on_chip = plan_.buffers[result].on_chip;
        if (on_chip) code.from(plan_.program.buffers[on_chip].origin).add(ir::Allocate{on_chip});
      }
    }
    if (declared.is_reduction() && depth == plan_.nest.stages[stage].reduction_depth()) {
      reductions_.try_emplace(stage, plan_, functions_, code.program(), stage).first->second.start(code);
    }
    if (run.rescale_depth > 0 && depth == run.rescale_depth) reductions_.at(stage).rescale(code, depth);
    if (reductions_.contains(stage)) reductions_.at(stage).open_batch(code, depth);
    if (declared.is_running_scan())
      scans_.try_emplace(stage, plan_, stage).first->second.before_loop(code, depth);
    if (run.matmul && reductions_.contains(stage))
      matmuls_.try_emplace(stage, plan_, stage, reductions_.at(stage)).first->second.before_loop(code, depth);
  }

  void compute(Code& code, StageId stage, int /*depth*/) {
    const Stage& declared = plan_.schedule.stages[stage];
    if (plan_.stages[stage].matmul) return matmuls_.at(stage).multiply(code);
    if (plan_.stages[stage].tma) return emit_tma_copy(plan_, code, stage);
    if (declared.loops_over_source()) return emit_update(plan_, code, stage);
    if (declared.is_reduction()) return reductions_.at(stage).accumulate(code);
    if (declared.is_running_scan()) return scans_.at(stage).compute(code);
    code.when(needs_no_test(plan_, stage) ? ir::Predicate() : stage_predicate(plan_, stage, false),
              [&](Code& inside) {
                store_result(plan_, inside, stage, declared.tensor(),
                             StageValues(plan_, inside, stage, false).result());
              });
  }

  void after_loop(Code& code, StageId stage, int depth) {
    const StageRun& run = plan_.stages[stage];
    if (matmuls_.contains(stage)) matmuls_.at(stage).after_loop(code, depth);
    if (run.fills_tile) fill_tile(plan_, code, stage, depth);
    const auto reduction = reductions_.find(stage);
    if (reduction != reductions_.end()) {
      reduction->second.close_batch(code, depth);
      if (run.running_depth > 0 && depth == run.running_depth) reduction->second.move_base(code);
      if (depth == plan_.nest.stages[stage].reduction_depth()) reduction->second.finish(code);
      if (depth == run.ready_depth) reduction->second.finish_across_blocks(code);
    }
    if (run.async && run.pipeline_depth == 1 && depth == run.ready_depth) {
      code.add(ir::AsyncCommit{});
      code.add(ir::AsyncWait{0});
    }
    if (run.needs_fence && depth == run.ready_depth && !(run.async && run.pipeline_depth > 1))
      code.add(ir::ProxyFence{});
  }

  const Plan& plan_;
  ReductionFunctions& functions_;
  std::map<StageId, ReductionNest> reductions_;
  std::map<StageId, ScanNest> scans_;
  std::map<StageId, MatmulNest> matmuls_;
  std::map<const SkippedLoop*, ir::Element> turn_counts_;
};

}  // namespace

ir::Program emit_nests(ir::Program program, const Plan& plan) {
  ReductionFunctions functions;
  for (size_t k = 0; k < plan.kernels.size(); ++k) {
    ir::Block body;
    Code code(program, body, {});
    copy_bases(plan, program, static_cast<int>(k));
    allocate_tma_pipelines(plan, code, static_cast<int>(k));
    NestEmitter(plan, functions).emit_kernel(code, static_cast<int>(k));
    finish_tma_stores(plan, code, static_cast<int>(k));
    program.kernels[k].body = std::move(body);
  }
  return program;
}

}  // namespace fusescope::lowering
