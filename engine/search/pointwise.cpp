// Elementwise work, with whatever slices, shifts and reshapes are folded into it.
#include <algorithm>

#include "search/patterns.h"

namespace fusescope::search {
namespace {

constexpr int64_t pointwise_threads = 128;

}  // namespace

std::vector<StageId> schedule_pointwise(StepWriter& writer, StageId lead, const Table<StageId, bool>& open) {
  KernelGroup group = gather_group(writer.now(), lead, open, false);
  const Traffic traffic = traffic_of(writer, lead);
  const int64_t elements = writer.extent(lead, traffic.kept);
  int64_t lanes = traffic.lanes;
  while (lanes > 1 && elements / lanes < pointwise_threads * writer.target.multiprocessors) lanes /= 2;

  const auto is_like_result = [&](const Stream& stream) {
    return stream.is_plain && stream.stride == traffic.streams.back().stride;
  };
  if (!group.others.empty() || !std::ranges::all_of(traffic.streams, is_like_result))
    writer.specialize(lead, inner_axes(traffic.kept), "Indices then divide by constants.");
  for (const TensorId tensor : shared_operands(writer, group.members()))
    group.others.push_back(writer.cache(tensor, "_held", "It is loaded once for all its readers."));
  const AxisId flat =
      writer.merge(lead, traffic.kept, "One run of elements, in the result's order in memory.");
  const Halves vector = writer.split(lead, flat, lanes, cat("A thread takes ", lanes, " neighbours."));
  const Halves block =
      writer.split(lead, vector.outer, pointwise_threads, "Small blocks fill every multiprocessor evenly.");
  writer.parallelize(lead, block.outer, Parallel::BIDx, "A block for each piece.");
  writer.parallelize(lead, block.inner, Parallel::TIDx, "Neighbouring threads take neighbouring elements.");
  writer.parallelize(lead, vector.inner, Parallel::Vectorize, "Wide loads and stores.");
  writer.spread(lead, group.others);
  close_kernel(writer, group.members(), other_loops_follow);
  return group.members();
}

std::vector<StageId> schedule_plainly(StepWriter& writer, StageId lead,
                                      const Table<StageId, bool>& /*open*/) {
  const Traffic traffic = traffic_of(writer, lead);
  const AxisId flat = writer.merge(lead, traffic.kept, "One run of results.");
  const Halves block = writer.split(lead, flat, pointwise_threads, "A block's share.");
  std::vector<AxisId> order{block.outer, block.inner};
  order.insert(order.end(), traffic.reduced.begin(), traffic.reduced.end());
  writer.reorder(lead, order, "Each thread reduces on its own.");
  writer.parallelize(lead, block.outer, Parallel::BIDx, "A block for each share.");
  writer.parallelize(lead, block.inner, Parallel::TIDx, "A thread for each result.");
  close_kernel(writer, {&lead, 1}, other_loops_follow);
  return {lead};
}

}  // namespace fusescope::search
