#include "autoschedule/recipes/row_shape.h"

#include <algorithm>
#include <bit>
#include <map>
#include <numeric>

namespace fusescope::autoschedule {
namespace {

/// In values that a thread keeps, each of which may take a register.
constexpr int64_t usual_held = 32;
constexpr int64_t most_held_in_block = 16 * 1024;
constexpr int64_t longest_one_thread_row = 16;
constexpr int64_t longest_cheap_list = 8;
constexpr int64_t shortest_rotated_row = 2048;
/// A long row is held in pieces of 64 KB, so that one block of a multiprocessor loads while another computes.
constexpr int64_t piece_threads = 512;
constexpr int64_t piece_vectors = 8;

int64_t whole_lanes(int64_t threads) {
  return threads <= warp_size ? static_cast<int64_t>(std::bit_ceil<uint64_t>(threads))
                              : divide_up(threads, warp_size) * warp_size;
}

int64_t full_reductions(const Schedule& schedule) {
  return std::ranges::count_if(schedule.fusion->ops, [&](const Op& op) {
    return is_reduction(op.kind) && product(schedule.fusion->tensors[op.out.front()].shape).is(1);
  });
}

}  // namespace

int64_t held_count(const StepWriter& writer, const KernelGroup& group) {
  if (!group.rereads) return 0;
  const int64_t size = term_count(writer, group.lead);
  std::map<TensorId, std::pair<size_t, size_t>> lives;
  std::vector<StageId> members = group.members();
  writer.now().order.sort(members);
  for (size_t k = 0; k < members.size(); ++k) {
    for (const Stream& stream : traffic_of(writer, members[k]).streams) {
      if (stream.elements >= size) lives.try_emplace(stream.tensor, k, k).first->second.second = k;
    }
  }
  int64_t most = 1;
  for (size_t k = 0; k < members.size(); ++k) {
    most = std::max<int64_t>(most, std::ranges::count_if(lives, [&](const auto& life) {
                               return life.second.first <= k && k < life.second.second;
                             }));
  }
  return most;
}

RowShape row_shape(const StepWriter& writer, StageId lead, const Traffic& traffic, int64_t held) {
  const int64_t rows = writer.extent(lead, traffic.kept);
  const int64_t length = writer.extent(lead, traffic.reduced);
  const int64_t most_threads = writer.target.max_threads_per_block;
  // Each thread of a ranking has a list, and joining two costs as much as many terms do.
  const int64_t ranks = writer.now().stages[lead].parts.front().op.attributes.k;
  const int64_t full =
      int64_t{writer.target.multiprocessors} *
      (ranks > longest_cheap_list ? fewest_row_threads : writer.target.max_threads_per_multiprocessor / 2);
  RowShape shape{.lanes = std::gcd(traffic.lanes, writer.extent(lead, traffic.reduced.back())),
                 .is_held = held > 0 && length * held <= most_held_in_block};
  // A full reduction's last few terms are soonest summed by a thread each.
  if (traffic.kept.empty() && length > 1 && length <= most_threads)
    return {.lanes = 1, .threads = whole_lanes(length), .is_held = shape.is_held, .in_flight = 1};
  if (shape.lanes < traffic.lanes && traffic.reduced.size() == 1 && length >= shortest_rotated_row) {
    shape.lanes = traffic.lanes;
    shape.vector_type = traffic.kept.empty() ? Parallel::Vectorize : Parallel::MisalignedVectorize;
  }
  const int64_t vectors = divide_up(length, shape.lanes);
  shape.is_unrolled = length <= longest_one_thread_row;
  if (shape.is_unrolled) return shape;
  if (const int64_t blocks = divide_up(vectors * held, piece_threads * piece_vectors);
      held > 0 && !shape.is_held && blocks <= writer.target.max_cluster_blocks) {
    shape.threads = piece_threads;
    shape.blocks = static_cast<int64_t>(std::bit_ceil<uint64_t>(blocks));
    while (2 * shape.blocks <= writer.target.max_cluster_blocks &&
           2 * shape.blocks * rows <= writer.target.multiprocessors &&
           2 * shape.blocks * shape.threads <= vectors)
      shape.blocks *= 2;
    shape.is_held = shape.is_long = true;
    return shape;
  }

  const int64_t trips = std::clamp<int64_t>(usual_held / std::max<int64_t>(held, 1) / shape.lanes, 1,
                                            (shape.lanes == 1 ? 4 : 2) * vectors_in_flight);
  const int64_t line = std::min<int64_t>(vectors, shape.lanes == traffic.lanes ? 8 : warp_size);
  int64_t threads = std::max(divide_up(vectors, held > 0 ? trips : vectors_in_flight), line);
  if (ranks > longest_cheap_list && held == 0) threads = std::min<int64_t>(threads, warp_size);
  // Few rows at a time are still in L2 when they are read again.
  threads = std::min(threads, held > 0 ? most_threads : streaming_threads);
  while (threads * rows < full && 2 * threads <= std::min(vectors, most_threads)) threads *= 2;
  shape.threads = whole_lanes(threads);
  if (!shape.is_held && rows < writer.target.multiprocessors &&
      vectors >= 4 * vectors_in_flight * most_threads) {
    shape.threads = streaming_threads;
    shape.blocks =
        std::min(2 * full / streaming_threads / rows, vectors / (streaming_threads * vectors_in_flight));
  }
  // With many threads at work, short batches leave less of a row to the slow last one.
  if (held == 0 && rows * shape.threads > full && vectors > shape.threads * vectors_in_flight)
    shape.in_flight = vectors_in_flight / 2;
  shape.in_flight = std::min(shape.in_flight, divide_up(vectors, shape.threads));
  // A full reduction's length holds the outermost size, which stays free.
  shape.is_unrolled = vectors <= shape.threads * vectors_in_flight && !traffic.kept.empty();
  return shape;
}

void offer_other_shapes(StepWriter& writer, StageId lead, const Traffic& traffic, RowShape& shape) {
  const int64_t vectors = divide_up(writer.extent(lead, traffic.reduced), shape.lanes);
  if (shape.threads == 1 || shape.persistent_blocks > 0) return;
  const bool is_partial = writer.now().stages[lead].parts.front().phase == Part::Phase::Partial;
  // Only kernels with equal blocks can be launched as one.
  const bool has_peers = (traffic.kept.empty() || (is_partial && traffic.kept.size() == 1)) &&
                         shape.blocks == 1 && !shape.is_held && full_reductions(writer.now()) > 2;
  const int64_t usual = has_peers ? streaming_threads : shape.threads;
  const auto other = [&](int64_t threads) {
    return has_peers || threads > std::min<int64_t>(vectors, writer.target.max_threads_per_block)
               ? 0
               : whole_lanes(threads);
  };
  const int64_t threads = writer.choose("threads", usual, {other(usual / 2), other(2 * usual)});
  if (threads != std::exchange(shape.threads, threads)) {
    shape.in_flight = std::min(vectors_in_flight, divide_up(vectors, threads));
    shape.is_unrolled = vectors <= threads * vectors_in_flight && !traffic.kept.empty();
  }
  if (shape.blocks > 1) {
    const int64_t most = shape.is_long ? writer.target.max_cluster_blocks : vectors / threads;
    shape.blocks = writer.choose("blocks", shape.blocks,
                                 {shape.blocks / 2, 2 * shape.blocks <= most ? 2 * shape.blocks : 0});
  }
}

void plan_resident(StepWriter& writer, const KernelGroup& group, const Traffic& traffic, int64_t held,
                   RowShape& shape) {
  RowShape both = row_shape(writer, group.lead, traffic, held + std::ssize(group.crosswise));
  const int64_t multiprocessors = writer.target.multiprocessors;
  if (group.crosswise.empty() || !both.is_held || both.blocks > 1 || both.threads < 8 ||
      both.vector_type != Parallel::Vectorize ||
      writer.extent(group.lead, group.batch) > 4 * multiprocessors ||
      writer.extent(group.lead, traffic.kept) < 8 * multiprocessors * both.rows_in_block())
    return;
  const std::string sums = cat('`', writer.name(group.crosswise.front()), "` in ");
  if (!writer.decide(Decision::Kind::Partition, {writer.subject, "sums_columns"}, both.threads >= warp_size,
                     cat(sums, "the kernel of `", writer.subject, '`'), sums + "a kernel of its own"))
    return;
  shape = both;
  const int64_t resident = std::max<int64_t>(resident_threads / (shape.threads * shape.rows_in_block()), 1);
  const int64_t usual = shape.threads < warp_size ? resident / 2 : resident;
  shape.batch = group.batch;
  shape.persistent_blocks =
      std::max<int64_t>(multiprocessors * writer.choose("resident", usual, {usual / 2}) /
                            writer.extent(group.lead, group.batch),
                        1);
}

}  // namespace fusescope::autoschedule
