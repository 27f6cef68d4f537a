// Elementwise work, with whatever slices, shifts and reshapes are folded into it.
#include <algorithm>
#include <bit>
#include <ranges>

#include "autoschedule/recipes/pieces.h"
#include "autoschedule/recipes/recipes.h"
#include "schedule/find_uses.h"
#include "schedule/index_maps.h"

namespace fusescope::autoschedule {
namespace {

constexpr int64_t pointwise_threads = 128;
constexpr int64_t sharing_blocks = 6;  ///< On a multiprocessor.
constexpr int64_t rows_sharing_operands = 4;

/// Whether the stage looks elements up by indices that differ along `lanes`, and none of which does along
/// `loop`.
bool shares_computed_indices(const StepWriter& writer, StageId stage, AxisId lanes, AxisId loop) {
  const StageReads& reads = writer.now().nest->stages[stage].reads;
  const Domain& domain = writer.domain(stage);
  const auto moves_an_index = [&](AxisId axis) {
    const auto is_axis = [&](const Symbol& symbol) {
      return root_of(symbol) && domain.roots[*root_of(symbol)] == axis;
    };
    return std::ranges::any_of(reads.reads, [&](const Read& read) {
      return read.kind == Read::Kind::Lookup && read.operands.front().read >= 0 &&
             std::ranges::any_of(reads.reads[read.operands.front().read].index,
                                 [&](const Expr& index) { return mentions(index, is_axis); });
    });
  };
  return moves_an_index(lanes) && !moves_an_index(loop);
}

/// A loop along which small operands repeat, if a thread would load more of them than of the large ones.
AxisId repeating_loop(const StepWriter& writer, StageId stage, const Traffic& traffic) {
  for (const AxisId loop : traffic.kept | std::views::reverse | std::views::drop(1)) {
    int repeated = shares_computed_indices(writer, stage, traffic.kept.back(), loop) ? 64 : 0;
    int fresh = 0;
    for (const Stream& stream : traffic.streams) {
      if (stream.stride[traffic.kept.back()] != 0)
        (stream.stride[loop] == 0 ? repeated : fresh) += stream.element_bytes;
    }
    if (repeated > fresh) return loop;
  }
  return {};
}

/// Returns the loop over the rows that one thread takes, and leaves the others in `loops`.
AxisId take_rows_together(StepWriter& writer, StageId lead, const Traffic& traffic, int64_t lanes,
                          std::vector<AxisId>& loops) {
  if (loops.size() < 2 || writer.extent(lead, loops.back()) % lanes != 0) return {};
  const AxisId repeating = repeating_loop(writer, lead, traffic);
  const AxisId axis = repeating ? repeating : loops.end()[-2];
  const int64_t most = std::min(writer.extent(lead, axis) / 4,
                                writer.extent(lead, loops) / lanes /
                                    (pointwise_threads * sharing_blocks * writer.target.multiprocessors));
  if (most < 2 || (!repeating && std::ranges::all_of(traffic.streams, &Stream::is_plain))) return {};
  const int64_t count =
      writer.choose("rows", repeating && most >= rows_sharing_operands ? rows_sharing_operands : 1,
                    {1, 2, std::min<int64_t>(std::bit_floor<uint64_t>(most), 8)});
  const Halves rows = writer.split(lead, axis, count, {"row_group", "row"},
                                   "These rows share operands, which a thread then loads once.");
  std::ranges::replace(loops, axis, rows.outer);
  return rows.inner;
}

/// Whether an earlier kernel has read one of the stage's large operands.
bool rereads_operand(const StepWriter& writer, StageId lead, const Traffic& traffic) {
  const Schedule& schedule = writer.now();
  const auto is_earlier = [&](const Use& use) {
    return schedule.stages[use.reader].is_cut() &&
           schedule.order.rank(use.reader) < schedule.order.rank(lead);
  };
  return std::ranges::any_of(traffic.streams, [&](const Stream& stream) {
    return traffic.matters(stream) && std::ranges::any_of(reads_of(schedule, stream.tensor), is_earlier);
  });
}

}  // namespace

std::vector<StageId> schedule_pointwise(StepWriter& writer, StageId lead, const Table<StageId, bool>& open) {
  KernelGroup group = gather_group(writer.now(), lead, may_join(writer, open));
  const Traffic traffic = traffic_of(writer, lead);
  const int64_t elements = writer.extent(lead, traffic.kept);
  int64_t lanes = traffic.lanes;
  // Few threads cannot hide the latency of one another's arithmetic. Two lanes remain, since wide loads all
  // start before the arithmetic, and a narrow one may wait behind a division's branch.
  while (lanes > 2 && elements / lanes < pointwise_threads * sharing_blocks * writer.target.multiprocessors)
    lanes /= 2;
  lanes = writer.choose("lanes", lanes, {lanes / 2});

  const auto is_like_result = [&](const Stream& stream) {
    return stream.is_plain && stream.stride == traffic.streams.back().stride;
  };
  if (!group.others.empty() || !std::ranges::all_of(traffic.streams, is_like_result))
    writer.specialize(lead, inner_axes(traffic.kept), "Indices then divide by constants.");
  for (const TensorId tensor : shared_operands(writer, group.members()))
    group.others.push_back(writer.cache(tensor, "_held", "It is loaded once for all its readers."));
  std::vector<AxisId> loops = traffic.kept;
  const AxisId pieces = loops.empty() ? AxisId() : split_in_pieces(writer, lead, loops.back());
  const AxisId together = take_rows_together(writer, lead, traffic, lanes, loops);
  const AxisId flat =
      writer.merge(lead, loops, "flat", "One run of elements, in the result's order in memory.");
  const Halves vector =
      writer.split(lead, flat, lanes, {"vector", "element"}, cat("A thread takes ", lanes, " neighbours."));
  const Halves block = writer.split(lead, vector.outer, pointwise_threads, {"block", "thread"},
                                    "Small blocks fill every multiprocessor evenly.");
  writer.reorder(lead, {block.outer, block.inner, together, pieces, vector.inner},
                 "A thread's own loops go inside.");
  writer.parallelize(lead, pieces, Parallel::Unroll, std::string(pieces_are_known));
  writer.parallelize(lead, together, Parallel::Unroll, "All the rows' loads are in flight at once.");
  if (block.outer && rereads_operand(writer, lead, traffic))
    writer.add(steps::Reverse{writer.name(lead), writer.loop(lead, block.outer)},
               "The end of the operand, which was read last, may still be in L2.");
  writer.parallelize(lead, block.outer, Parallel::BIDx, "A block for each piece.");
  writer.parallelize(lead, block.inner, Parallel::TIDx, "Neighbouring threads take neighbouring elements.");
  writer.parallelize(lead, vector.inner, Parallel::Vectorize, "Wide loads and stores.");
  writer.spread(lead, group.others);
  if (together) writer.bound(lead, sharing_blocks, std::string(registers_to_spend));
  close_kernel(writer, group.members());
  return group.members();
}

std::vector<StageId> schedule_plainly(StepWriter& writer, StageId lead,
                                      const Table<StageId, bool>& /*open*/) {
  const Traffic traffic = traffic_of(writer, lead);
  const AxisId flat = writer.merge(lead, traffic.kept, "flat", "One run of results.");
  const Halves block = writer.split(lead, flat, pointwise_threads, {"block", "thread"}, "A block's share.");
  std::vector<AxisId> order{block.outer, block.inner};
  order.insert(order.end(), traffic.reduced.begin(), traffic.reduced.end());
  writer.reorder(lead, order, "Each thread reduces on its own.");
  writer.parallelize(lead, block.outer, Parallel::BIDx, "A block for each share.");
  writer.parallelize(lead, block.inner, Parallel::TIDx, "A thread for each result.");
  close_kernel(writer, {&lead, 1});
  return {lead};
}

}  // namespace fusescope::autoschedule
