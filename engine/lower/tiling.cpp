#include "lower/tiling.h"

#include <algorithm>

#include "lower/kernels/partition.h"
#include "lower/kernels/slice_code.h"
#include "lower/passes/deal_out_iterations.h"
#include "lower/plan/arguments.h"
#include "lower/plan/decisions.h"
#include "lower/plan/stage_predicates.h"
#include "lower/plan/storage_layout.h"

namespace fusescope {
namespace {

using namespace lowering;
using Kind = TileAccess::Kind;
using Agent = TileAccess::Agent;

/// A longer serial loop around the threads is watched turn by turn, even if no tile is allocated in it.
constexpr int64_t longest_loop_in_a_tile = 8;

class TilingReader {
 public:
  TilingReader(const Plan& plan, const SliceNames& names, int kernel)
      : plan_(plan), names_(names), kernel_(kernel) {
    const auto warps = std::ranges::find(plan.producer_warps, kernel, &ProducerWarps::kernel);
    if (warps != plan.producer_warps.end()) dealt_loop_ = warps->dealt_loop;
  }

  Tiling read() {
    tiling_.launch = plan_.program.kernels[kernel_].launch;
    tiling_.cluster = plan_.program.kernels[kernel_].cluster;
    if (!dealt_loop_.is_constant()) tiling_.launch[index_of(Parallel::TIDy)] = pingpong_groups;
    for (const StageId stage : plan_.kernels[kernel_].stages) {
      if (plan_.stages[stage].empty) continue;
      add_loops(stage);
      add_reads(stage);
      for (const TensorId result : plan_.schedule.stages[stage].results()) add_result(stage, result);
    }
    return std::move(tiling_);
  }

 private:
  [[nodiscard]] bool is_turn(StageId stage, int depth) const {
    const StageRun& run = plan_.stages[stage];
    const Parallel type = plan_.loop(stage, depth).parallel;
    if (plan_.skipped_loop(stage, depth) != nullptr) return true;
    if (run.memory == Memory::Shared && depth < run.storage_depth) return true;
    bool is_around_threads = run.tma && depth < plan_.loop_count(stage) - 2;
    for (int inner = depth + 1; inner < plan_.loop_count(stage); ++inner)
      is_around_threads |= is_launched(plan_.loop(stage, inner).parallel);
    if (!is_around_threads || type != Parallel::Serial) return false;
    if (run.memory != Memory::Auto) return depth < run.storage_depth;
    return plan_.value_of(run.domain.loop(depth).extent) > longest_loop_in_a_tile;
  }

  void add_loops(StageId stage) {
    const StageRun& run = plan_.stages[stage];
    for (int depth = 0; depth < plan_.loop_count(stage); ++depth) {
      const Expr& index = run.indices.loops[depth];
      if (index.kind() != ExprKind::Symbol || index.symbol().kind != SymbolKind::Index) continue;
      auto loop = std::ranges::find(tiling_.loops, index, &TileLoop::index);
      if (loop == tiling_.loops.end()) {
        loop =
            tiling_.loops.insert(loop, {index, *index.symbol().extent, names_.restored(index.symbol().name),
                                        names_.restored(plan_.loop(stage, depth).origin)});
      }
      loop->is_turn |= is_turn(stage, depth);
    }
  }

  [[nodiscard]] Expr live_in(StageId stage) const {
    Expr live = 1;
    for (int depth = 0; depth < plan_.loop_count(stage); ++depth) {
      const SkippedLoop* const loop = plan_.skipped_loop(stage, depth);
      // What lengths leave out is known only in a run.
      if (loop == nullptr || !loop->lengths.empty()) continue;
      const Expr turn = plan_.stages[stage].indices.loops[depth] - loop->first;
      live = both(live, both(less_equal(0, turn), less(turn, loop->trips)));
    }
    return live;
  }

  /// What the pass `deal_out_iterations` does to the code.
  [[nodiscard]] Expr is_own_tile(StageId stage) const {
    Expr turn = dealt_loop_;
    for (int depth = 0; depth < plan_.loop_count(stage); ++depth) {
      const SkippedLoop* const loop = plan_.skipped_loop(stage, depth);
      if (loop != nullptr && loop->turn == dealt_loop_)
        turn = plan_.stages[stage].indices.loops[depth] - loop->first;
    }
    return equal(turn % pingpong_groups, hardware_symbol(Parallel::TIDy, pingpong_groups));
  }

  /// What the pass `reverse_loops` does to the code.
  [[nodiscard]] Expr mirrored(const Expr& expr) const {
    const Reversal& reversal = plan_.reversals[kernel_];
    return substitute(expr, [&](const Symbol& symbol) -> std::optional<Expr> {
      if (symbol.kind == SymbolKind::Hardware) {
        const Parallel type = launch_dimensions[symbol.id];
        if (!reversal.blocks.has(type) || tiling_.cluster[symbol.id] > 1) return std::nullopt;
        return tiling_.launch[symbol.id] - 1 - plan_.kernels[kernel_].index[symbol.id];
      }
      if (std::ranges::none_of(reversal.loops, [&](const Expr& loop) { return loop.symbol().is(symbol); }))
        return std::nullopt;
      return *symbol.extent - 1 - Expr(symbol);
    });
  }

  void add(StageId stage, TileAccess access) {
    access.shape = plan_.refine(plan_.schedule.tensors[access.tensor].shape);
    access.tensor = names_.tensors[access.tensor];
    access.by = names_.tensors[plan_.schedule.stages[stage].tensor()];
    access.live = live_in(stage);
    for (Expr& index : access.index) index = mirrored(index);
    for (Expr* part : {&access.guard, &access.live, &access.offset}) *part = mirrored(*part);
    if (!dealt_loop_.is_constant() && access.agent == Agent::Lanes)
      access.guard = both(access.guard, is_own_tile(stage));
    tiling_.accesses.push_back(std::move(access));
  }

  void add_reads(StageId stage) {
    const StageRun& run = plan_.stages[stage];
    for (const Read& read : plan_.nest.stages[stage].reads.reads) {
      if (read.kind == Read::Kind::Lookup) continue;
      const bool is_folded = read.kind == Read::Kind::Folded;
      const TensorBuffers& buffers = plan_.buffers[read.tensor];
      const StageId producer = plan_.schedule.tensors[read.tensor].stage;
      if (!is_folded && (!buffers.global || (buffers.on_chip && plan_.stages[producer].kernel == kernel_)))
        continue;
      add(stage, {.kind = is_folded ? Kind::Folds : Kind::Reads,
                  .agent = run.tma                         ? Agent::Tma
                           : run.matmul && !read.at_finish ? Agent::TensorCores
                                                           : Agent::Lanes,
                  .tensor = read.tensor,
                  .memory = is_folded ? Memory::Auto : Memory::Global,
                  .index = plan_.refine(read.index, run.roots),
                  .guard = both(stage_predicate(plan_, stage, !read.at_finish).condition(),
                                plan_.refine(read.guard, run.roots))});
    }
  }

  /// A scatter's loops run over its source, and its data say where each element goes.
  [[nodiscard]] std::vector<Expr> index_of_result(StageId stage, TensorId result,
                                                  const Table<AxisId, Expr>& at) const {
    std::vector<Expr> index;
    if (plan_.schedule.stages[stage].loops_over_source()) {
      for (const Expr& extent : plan_.refine(plan_.schedule.tensors[result].shape))
        index.push_back(index_symbol(symbol_id(SymbolUse::Tile, index.size()), "place", extent));
      return index;
    }
    for (const AxisId axis : plan_.stages[stage].domain.logical) index.push_back(axis ? at[axis] : 0);
    return index;
  }

  void add_result(StageId stage, TensorId result) {
    const StageRun& run = plan_.stages[stage];
    const TensorBuffers& buffers = plan_.buffers[result];
    const Dimensions repeated = plan_.kernels[kernel_].used - run.iterated;
    const Expr computed = stage_predicate(plan_, stage, false).condition();
    const auto by_first = [&](Dimensions along) {
      return run.tma ? computed : both(computed, first_along(plan_, stage, along).condition());
    };
    const Agent agent = run.tma ? Agent::Tma : Agent::Lanes;
    if (buffers.on_chip) {
      add(stage,
          {.agent = agent,
           .tensor = result,
           .memory = run.memory,
           .index = index_of_result(stage, result, run.indices.of),
           .guard = run.memory == Memory::Local ? computed : by_first(repeated & Dimensions::threads()),
           .offset = place_in(plan_, stage, run.on_chip, run.indices.of).index});
    }
    if (!buffers.global) return;
    const Dimensions settled =
        run.after_last ? plan_.stages[run.after_last].reduced & Dimensions::blocks() : Dimensions();
    add(stage, {.kind = Kind::Writes,
                .agent = agent,
                .tensor = result,
                .index = index_of_result(stage, result, run.element),
                .guard = by_first(repeated - settled)});
  }

  const Plan& plan_;
  const SliceNames& names_;
  int kernel_;
  Expr dealt_loop_;
  Tiling tiling_;
};

}  // namespace

Result<Tiling> tiling_of(const Schedule& schedule, const Target& target, TensorId tensor) try {
  const Slice none;
  const LowerOptions options;
  Plan whole{schedule, *schedule.nest, target, options, none};
  assume_sizes(whole);
  add_arguments(whole);
  for (const auto& [slice, names] : slice_kernels(schedule, partition(whole))) {
    const auto found = std::ranges::find(names.tensors, tensor);
    const StageId stage = found == names.tensors.end()
                              ? StageId()
                              : slice.tensors[TensorId(found - names.tensors.begin())].stage;
    const auto kernel = std::ranges::find_if(slice.kernels, [&](const std::vector<StageId>& stages) {
      return std::ranges::contains(stages, stage);
    });
    if (kernel == slice.kernels.end()) continue;
    const Schedule sliced = slice.schedule();
    Plan plan{sliced, *sliced.nest, target, options, slice};
    std::string_view running;
    make_decisions(plan, whole, running);
    return TilingReader(plan, names, static_cast<int>(kernel - slice.kernels.begin())).read();
  }
  throw InternalError("a tensor that is asked for its tiles has a kernel");
} catch (const InternalError& error) {
  return std::unexpected(as_bug(error));
}

}  // namespace fusescope
