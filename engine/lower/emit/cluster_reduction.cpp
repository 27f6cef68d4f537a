#include "lower/emit/cluster_reduction.h"

#include "algebra/print.h"
#include "base/text.h"
#include "lower/emit/block_reduction.h"

namespace fusescope::lowering {
namespace {

constexpr int64_t most_exchanged_bytes = 16 * 1024;

bool fits_a_cluster(Lowering& lowering, StageId stage, const Expr& blocks) {
  const Target& target = lowering.target;
  Origin origin = lowering.origin_of(stage);
  origin.step = lowering.schedule.stages[stage].cluster_step;
  const auto refuse = [&](std::string_view code, const std::string& cause, std::vector<Fix> fixes = {}) {
    fixes.push_back(leave_cluster(lowering, stage));
    lowering.problem(
        code, cat(lowering.quoted(stage), " needs a cluster of ", to_string(blocks), " blocks, and ", cause),
        {origin}, std::move(fixes));
    return false;
  };
  if (target.max_cluster_blocks == 1) return refuse("no-clusters", cat(target.name, " has no clusters"));
  if (!blocks.is_constant()) {
    return refuse("cluster-not-constant", "a cluster's size is compiled in",
                  specialize_fix(blocks, "makes the number of blocks a constant"));
  }
  return blocks.constant() <= target.max_cluster_blocks ||
         refuse("cluster-too-large",
                cat(target.is_typical ? target.name : target.card, " allows ", target.max_cluster_blocks));
}

}  // namespace

Dimensions cluster_dimensions(const ir::Kernel& kernel) {
  Dimensions dimensions;
  for (size_t axis = 0; axis < kernel.cluster.size(); ++axis) {
    if (kernel.cluster[axis] > 1) dimensions = dimensions | Dimensions::of(launch_dimensions[axis]);
  }
  return dimensions;
}

Expr rank_of(const Lowering& lowering, int kernel, Dimensions along, Expr other) {
  const std::array<int, 3>& cluster = lowering.program.kernels[kernel].cluster;
  Expr rank;
  int64_t stride = 1;
  for (size_t axis = 0; axis < cluster.size(); stride *= cluster[axis++]) {
    if (cluster[axis] == 1) continue;
    const bool differs = along.has(launch_dimensions[axis]);
    rank = rank + (differs ? other % cluster[axis] : lowering.kernels[kernel].index[axis]) * stride;
    if (differs) other = other / cluster[axis];
  }
  return rank;
}

Fix leave_cluster(const Lowering& lowering, StageId stage) {
  return {cat("cluster ", lowering.word(stage), " off"), "lets the blocks meet in global memory"};
}

void plan_cluster(Lowering& lowering, int kernel) {
  ir::Kernel& launched = lowering.program.kernels[kernel];
  for (const StageId stage : lowering.kernels[kernel].stages) {
    if (lowering.schedule.stages[stage].cluster_step < 0) continue;
    StageRun& run = lowering.stages[stage];
    const Dimensions along = run.reduced & lowering.kernels[kernel].used & Dimensions::blocks();
    if (!along) {
      lowering.note("cluster-unused",
                    cat(lowering.quoted(stage), " does not reduce across blocks, so it needs no cluster"),
                    lowering.origin_of(stage));
      continue;
    }
    run.in_cluster = fits_a_cluster(lowering, stage,
                                    position_in(lowering, kernel, along | cluster_dimensions(launched)).size);
    for (size_t axis = 0; run.in_cluster && axis < launched.cluster.size(); ++axis) {
      if (along.has(launch_dimensions[axis]))
        launched.cluster[axis] = static_cast<int>(launched.launch[axis].constant());
    }
  }
}

void reduce_across_cluster(Code& code, int kernel, Dimensions along, std::span<const Reducer> reducers,
                           std::span<const ir::Element> state, const Expr& count) {
  Lowering& lowering = code.lowering();
  Table<ir::BufferId, ir::Buffer>& buffers = lowering.program.buffers;
  const Flat column = position_in(lowering, kernel, Dimensions::threads() - along);
  const Expr is_leader = equal(position_in(lowering, kernel, Dimensions::threads() & along).index, 0);
  const Expr blocks = position_in(lowering, kernel, Dimensions::blocks() & along).size;
  const int64_t batch = values_together(lowering, state, count, column.size, most_exchanged_bytes);
  if (batch == 0) return;

  code.repeat("k", count / batch, Parallel::Serial, [&](Code& round, const Expr& first) {
    const auto each_value =
        [&](const std::function<void(Code&, std::span<const ir::Element>, const Expr&)>& body) {
          round.repeat("k", batch, Parallel::Unroll, [&](Code& inside, const Expr& k) {
            std::vector<ir::Element> own(state.begin(), state.end());
            for (ir::Element& element : own) element.index = element.index + first * batch + k;
            body(inside, own, k * column.size + column.index);
          });
        };
    std::vector<ir::BufferId> shown;
    for (const ir::Element& element : state) {
      const ir::Buffer like = buffers[element.buffer];
      shown.push_back(
          round.allocate(cat(like.name, "_of_block"), like.type, Memory::Shared, column.size * batch));
      buffers[shown.back()].sharing = ir::Sharing::Cluster;
    }
    each_value([&](Code& inside, std::span<const ir::Element> own, const Expr& place) {
      inside.when(is_leader, [&](Code& leader) {
        for (size_t k = 0; k < own.size(); ++k) leader.store({shown[k], place}, leader.load(own[k]));
      });
    });
    round.add(ir::Barrier{ir::Sharing::Cluster, shown});
    // Every block joins them in the same order, and so gets the same bits.
    each_value([&](Code& inside, std::span<const ir::Element> own, const Expr& place) {
      const auto fetch = [&](Code& reader, size_t k, const ir::Element& target, const Expr& block) {
        reader.add(ir::Copy{.target = target,
                            .source = {shown[k], place},
                            .from_block = rank_of(lowering, kernel, along, block)});
      };
      for (size_t k = 0; k < own.size(); ++k) fetch(inside, k, own[k], 0);
      inside.repeat("other", blocks - 1, Parallel::Unroll, [&](Code& turn, const Expr& other) {
        std::vector<ir::Value> partials;
        for (size_t k = 0; k < own.size(); ++k) {
          const ir::Element partial{turn.allocate("partial", buffers[shown[k]].type), 0};
          fetch(turn, k, partial, other + 1);
          partials.push_back(turn.load(partial));
        }
        join_all(turn, reducers, own, partials);
      });
    });
    // No block may end, or write there again, while another still reads.
    round.add(ir::Barrier{ir::Sharing::Cluster, shown});
  });
}

}  // namespace fusescope::lowering
