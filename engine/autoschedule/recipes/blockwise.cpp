// A block takes a few rows through several stages, each of which spreads its own part over the threads. What
// passes between them stays in registers where their threads agree, and else in shared memory.
#include <algorithm>
#include <bit>
#include <numeric>
#include <ranges>

#include "autoschedule/block_group.h"
#include "autoschedule/recipes/pieces.h"
#include "autoschedule/recipes/recipes.h"
#include "autoschedule/recipes/row_shape.h"

namespace fusescope::autoschedule {
namespace {

constexpr int64_t most_terms_in_block = 128 * 1024;
constexpr int64_t most_held_values = 48 * 1024;
constexpr int64_t most_unrolled_trips = 16;
constexpr int64_t narrowest_run_bytes = 32;

int64_t power_above(int64_t count) { return static_cast<int64_t>(std::bit_ceil<uint64_t>(count)); }

struct BlockShape {
  int64_t rows = 1;
  int64_t lanes = 1;
  int64_t width = 1;   ///< TIDx, for what is contiguous.
  int64_t height = 1;  ///< TIDy
  int64_t parts = 1;   ///< BIDy: blocks that share the same rows, and wait for each other.
  bool holds = false;
};

/// The rows, and what a block needs to know of them.
struct Rows {
  BlockGroup group;
  int64_t count = 1;
  int64_t length = 1;  ///< The lead's terms in one.
  bool lie_side_by_side = false;
  bool span_grid = false;       ///< They are too long for a block, but the shared memory of all holds them.
  int64_t terms_of_result = 1;  ///< Fewer than `length` where a row has several.
};

/// Whole warps, or a part of one. If they divide the vectors, all stages' threads can be seen to agree.
int64_t threads_near(int64_t wanted, int64_t vectors, const Target& target) {
  if (wanted <= fewest_row_threads / 2) return power_above(std::max<int64_t>(wanted, 1));
  wanted = std::clamp<int64_t>(round_up(wanted, warp_size), fewest_row_threads, target.max_threads_per_block);
  for (int64_t distance = 0; 2 * distance <= wanted; distance += warp_size) {
    for (const int64_t threads : {wanted + distance, wanted - distance}) {
      if (threads <= target.max_threads_per_block && vectors % threads == 0) return threads;
    }
  }
  return wanted;
}

BlockShape shape_along_rows(StepWriter& writer, const Rows& rows, int64_t lanes, int64_t held) {
  const Target& target = writer.target;
  BlockShape shape{.lanes = lanes, .holds = held > 0 && rows.length * held <= most_held_values};
  const int64_t vectors = divide_up(rows.length, lanes);
  const int64_t trips = std::clamp<int64_t>(32 / lanes / (shape.holds ? held : 1), 1, vectors_in_flight);
  int64_t threads = std::max(divide_up(vectors, trips), std::min<int64_t>(vectors, 8));
  while (threads * rows.count < target.multiprocessors * resident_threads / 2 && 2 * threads <= vectors)
    threads *= 2;
  const auto fitted = [&](int64_t count) { return threads_near(count, vectors, target); };
  threads = fitted(threads);
  threads = writer.choose("threads", threads, {fitted(threads / 2), fitted(std::min(2 * threads, vectors))});
  if (threads <= fewest_row_threads / 2) {
    shape.width = threads;
    shape.rows = shape.height = std::min(fewest_row_threads / threads, power_above(rows.count));
  } else {
    shape.width =
        std::clamp<int64_t>(power_above(divide_up(rows.terms_of_result, lanes * trips)), 4, warp_size);
    shape.height = threads / shape.width;
  }
  return shape;
}

BlockShape shape_across_rows(StepWriter& writer, const Rows& rows, int64_t most_lanes, int bytes,
                             int64_t held) {
  const int64_t usual_lanes = std::min<int64_t>(most_lanes, std::max(8 / bytes, 1));
  BlockShape shape{.lanes = writer.choose("lanes", usual_lanes, {most_lanes, usual_lanes / 2})};
  const int64_t values = rows.length * shape.lanes * std::max<int64_t>(held, 1);
  const int64_t usual_height = std::min<int64_t>(power_above(divide_up(values, 48)), 128);
  shape.height =
      writer.choose("height", usual_height, {usual_height / 2, std::min<int64_t>(usual_height * 2, 128)});
  const int64_t narrowest = std::max<int64_t>(narrowest_run_bytes / bytes / shape.lanes, 1);
  shape.width = std::max(streaming_threads / shape.height, narrowest);
  while (shape.width > narrowest &&
         rows.count < 2 * shape.width * shape.lanes * writer.target.multiprocessors)
    shape.width /= 2;
  shape.height = std::min(shape.height, writer.target.max_threads_per_block / shape.width);
  shape.rows = shape.width * shape.lanes;
  shape.holds = held > 0 && values <= 128 * shape.height;
  return shape;
}

BlockShape shape_across_grid(StepWriter& writer, const Rows& rows, int64_t most_lanes) {
  constexpr int64_t line_in_vectors = 8;
  // Each lane's column is joined across the blocks in a round of its own.
  BlockShape shape{
      .lanes = writer.choose("lanes", std::max<int64_t>(most_lanes / 4, 1), {most_lanes / 2, most_lanes}),
      .holds = true};
  shape.rows = line_in_vectors * most_lanes;
  shape.width = shape.rows / shape.lanes;
  shape.height = writer.choose("threads", 4 * streaming_threads, {2 * streaming_threads}) / shape.width;
  shape.parts = std::clamp<int64_t>(writer.target.multiprocessors / divide_up(rows.count, shape.rows), 1,
                                    divide_up(rows.length, shape.height));
  return shape;
}

/// Of the stage's loops inside the block, those for TIDy and those for TIDx.
std::pair<std::vector<AxisId>, std::vector<AxisId>> divide_loops(const StepWriter& writer, StageId stage,
                                                                 Halves block, const BlockGroup& group) {
  Traffic traffic = traffic_of(writer, stage, group.in_order(writer.now()));
  std::erase(traffic.kept, block.outer);
  if (!traffic.reduced.empty())
    return traffic.reduces_innermost ? std::pair(traffic.kept, traffic.reduced)
                                     : std::pair(traffic.reduced, traffic.kept);
  const bool is_innermost = block.inner && traffic.kept.back() == block.inner;
  std::erase(traffic.kept, block.inner);
  const std::vector<AxisId> rows(block.inner ? 1 : 0, block.inner);
  return is_innermost ? std::pair(traffic.kept, rows) : std::pair(rows, traffic.kept);
}

/// Returns the loop that stays serial, and the one that is unrolled.
Halves unroll_trips(StepWriter& writer, StageId stage, AxisId trips) {
  if (!trips || writer.extent(stage, trips) <= most_unrolled_trips) return {.inner = trips};
  return writer.split(stage, trips, vectors_in_flight, {"batch", "trip_in_batch"},
                      "Several loads at a time.");
}

void lay_out_member(StepWriter& writer, StageId stage, const RowDigits& digits, const Rows& rows,
                    const BlockShape& shape) {
  const AxisId row = make_row_loop(writer, stage, digits);
  const Halves block = shape.rows == 1 ? Halves{.outer = row}
                                       : writer.split_tile(stage, row, shape.rows, {"block", "row_in_block"},
                                                           cat("A block takes ", shape.rows, " rows."));
  auto [outer, inner] = divide_loops(writer, stage, block, rows.group);
  const AxisId pieces =
      inner.empty() || inner.back() == block.inner ? AxisId() : split_in_pieces(writer, stage, inner.back());
  // One result a row lies as the lead's does, whatever its strides.
  if (!rows.lie_side_by_side && outer.empty() && inner == std::vector{block.inner}) std::swap(outer, inner);
  writer.specialize(stage, outer, "A thread's share is then a constant.");
  writer.specialize(stage, inner, "A thread's share is then a constant.");
  const int64_t length = writer.extent(stage, inner);
  int64_t lanes = inner.empty() ? 1 : std::gcd(shape.lanes, length);
  while (lanes > 1 && length / lanes * writer.extent(stage, outer) * 2 <= shape.width * shape.height &&
         length / lanes < shape.width)
    lanes /= 2;
  const Halves vector = writer.split(stage, writer.merge(stage, inner, "along", "What is contiguous."), lanes,
                                     {"vector", "element"}, cat("A thread takes ", lanes, " neighbours."));
  const Halves x = writer.split(stage, vector.outer, shape.width, {"trip", "thread"}, "The block's width.");
  const AxisId across = writer.merge(stage, outer, "across", "The other loops.");
  const bool goes_across = across && (!x.outer || 2 * writer.extent(stage, across) > shape.height);
  const Halves y = writer.split(stage, goes_across ? across : x.outer, shape.height, {"turn", "warp"},
                                "The block's height.");
  const Halves part = writer.split_outer(
      stage, goes_across ? y.outer : across, writer.extent(stage, across) >= rows.length ? shape.parts : 1,
      {"part", "turn_in_part"}, cat(shape.parts, " blocks hold these columns between them."));
  const AxisId turns = part.inner;
  const AxisId trips = goes_across ? x.outer : y.outer;
  const auto reduces = [&](AxisId loop) { return loop && writer.domain(stage).axes[loop].is_reduction(); };
  const bool turns_inside = reduces(turns) || !trips || writer.extent(stage, trips) == 1;
  const AxisId walk = turns_inside ? turns : trips;
  const Halves unrolled = shape.holds ? Halves{.inner = walk} : unroll_trips(writer, stage, walk);
  std::vector<AxisId> order{
      block.outer,    part.outer,     y.inner, x.inner,     turns_inside ? trips : turns,
      unrolled.outer, unrolled.inner, pieces,  vector.inner};
  // The sums of a result stay in registers while its terms pass.
  std::ranges::stable_partition(order.begin(), order.end() - 1, std::not_fn(reduces));
  writer.reorder(stage, order, "A thread's own loops go inside.");
  writer.parallelize(stage, block.outer, Parallel::BIDx, "Rows are independent, so they go to blocks.");
  writer.parallelize(stage, part.outer, Parallel::BIDy, "They meet at a grid barrier.");
  writer.parallelize(stage, y.inner, Parallel::TIDy, "The rest of the block's threads.");
  writer.parallelize(stage, x.inner, Parallel::TIDx, "Neighbouring threads take neighbouring elements.");
  if (!shape.holds && unrolled.inner && writer.extent(stage, unrolled.inner) > 1)
    writer.parallelize(stage, unrolled.inner, Parallel::Unroll, "These loads are in flight at once.");
  writer.parallelize(stage, pieces, Parallel::Unroll, std::string(pieces_are_known));
  writer.parallelize(stage, vector.inner, Parallel::Vectorize, "Wide loads and stores.");
}

bool fits_on_chip(const StepWriter& writer, StageId lead, const Traffic& traffic, int64_t columns) {
  constexpr int64_t line_in_vectors = 8;
  const Target& target = writer.target;
  const int64_t strips = divide_up(columns, line_in_vectors * traffic.lanes);
  double bytes = 0;
  for (const Stream& stream : traffic.streams) bytes += stream.bytes();
  const int64_t blocks = target.multiprocessors / strips * strips;
  return target.has_async_copies() &&
         writer.extent(lead, traffic.kept.back()) % (line_in_vectors * traffic.lanes) == 0 &&
         bytes <= 0.9 * static_cast<double>(blocks * target.max_shared_per_block);
}

/// The rows are the lead's kept axes, or all but the last where more stages can then join.
std::optional<Rows> find_rows(const StepWriter& writer, StageId lead, const Traffic& traffic,
                              const Table<StageId, bool>& open) {
  std::optional<Rows> best;
  const int64_t terms = term_count(writer, lead);
  for (size_t kept = traffic.kept.size(); kept > 0 && kept + 2 > traffic.kept.size(); --kept) {
    const std::span<const AxisId> axes = std::span(traffic.kept).first(kept);
    Rows rows{.count = writer.extent(lead, axes),
              .lie_side_by_side = !traffic.reduces_innermost && kept == traffic.kept.size()};
    rows.length = terms / rows.count;
    rows.terms_of_result = traffic.reduces_innermost ? writer.extent(lead, traffic.reduced) : rows.length;
    const int64_t together = rows.lie_side_by_side ? 16 : 1;
    const bool fills_gpu = 2 * rows.count >= together * writer.target.multiprocessors;
    const bool fits_block =
        rows.length * together <= (fills_gpu ? most_terms_in_block : most_terms_in_block / 16);
    rows.span_grid = !fits_block && rows.lie_side_by_side && fits_on_chip(writer, lead, traffic, rows.count);
    if (rows.count == 1 || !(fits_block || rows.span_grid)) continue;
    rows.group = gather_block_group(writer, lead, axes, open, 4 * rows.length);
    if (!best || rows.group.members.size() > best->group.members.size()) best = std::move(rows);
  }
  return best;
}

void hold_operands(StepWriter& writer, BlockGroup& group, const std::map<TensorId, RowDigits>& held,
                   CopyVia via) {
  for (const auto& [tensor, digits] : held) {
    StageId stage = writer.now().tensors[tensor].stage;
    if (stage && writer.now().stages[stage].placement.folded) {
      writer.add(steps::Inline{writer.name(stage), 0}, "It is loaded once, and kept.");
    } else {
      stage = writer.cache(tensor, "_held",
                           "It is loaded once, in its own type, and the rest is computed from that.", via);
    }
    if (via == CopyVia::CpAsync)
      writer.add(steps::SetMemory{writer.name(stage), Memory::Shared}, "A block's part takes most of it.");
    group.members[stage] = *digits_of_roots(writer.domain(stage), digits);
  }
}

/// Only those with one shape within the row can share loops and barriers.
void group_alike_reductions(StepWriter& writer, BlockGroup& group) {
  std::vector<StageId> members = group.in_order(writer.now());
  while (!members.empty()) {
    const RowDigits digits = group.members.at(members.front());
    const auto is_alike = [&](StageId stage) { return group.members.at(stage) == digits; };
    std::vector<StageId> alike;
    std::ranges::copy_if(members, std::back_inserter(alike), is_alike);
    std::erase_if(members, is_alike);
    group_reductions(writer, alike);
  }
  std::erase_if(group.members,
                [&](const auto& member) { return writer.now().stages[member.first].parts.empty(); });
}

/// Whether to take the stages that only this recipe can.
bool is_worth_joining(StepWriter& writer, StageId lead, const Rows& rows, const Table<StageId, bool>& open) {
  constexpr int64_t launch_bound_terms = 1 << 20;
  const KernelGroup aligned =
      gather_group(writer.now(), lead, open, rows.lie_side_by_side ? Reach::OnePass : Reach::Rereads);
  std::vector<StageId> others = rows.group.in_order(writer.now());
  std::erase_if(others, [&](StageId stage) { return std::ranges::contains(aligned.members(), stage); });
  if (others.empty()) return false;
  const int64_t terms = term_count(writer, lead);
  const StageId largest =
      std::ranges::max(others, {}, [&](StageId stage) { return term_count(writer, stage); });
  // Few blocks on tall strips of one sector each stream poorly, which only operands kept on chip repay.
  const bool streams_poorly = rows.lie_side_by_side && rows.length > 1024 &&
                              rows.count < 64 * writer.target.multiprocessors &&
                              operands_to_hold(writer, rows.group).empty();
  const bool is_usual = terms <= launch_bound_terms || rows.length <= warp_size * 8 ||
                        (8 * term_count(writer, largest) >= terms && !streams_poorly);
  const std::string pair = cat('`', writer.name(lead), "` and `", writer.name(largest), "` in ");
  return writer.decide(Decision::Kind::Partition, {writer.subject, "joined"}, is_usual, pair + "one kernel",
                       pair + "two kernels");
}

}  // namespace

std::vector<StageId> schedule_blockwise(StepWriter& writer, StageId lead, const Table<StageId, bool>& open) {
  const Traffic traffic = traffic_of(writer, lead);
  if (traffic.reduced.empty() || writer.domain(lead).loops != writer.domain(lead).roots ||
      has_short_runs(writer, lead, traffic))
    return {};
  std::optional<Rows> rows = find_rows(writer, lead, traffic, open);
  if (!rows) return {};
  if (rows->span_grid && operands_to_hold(writer, rows->group).empty()) return {};
  if (!is_worth_joining(writer, lead, *rows, open)) return {};

  BlockGroup& group = rows->group;
  const std::map<TensorId, RowDigits> held = operands_to_hold(writer, group);
  const int64_t run =
      writer.extent(lead, traffic.reduces_innermost ? traffic.reduced.back() : traffic.kept.back());
  const int64_t lanes = std::gcd(traffic.lanes, run);
  BlockShape shape =
      rows->span_grid ? shape_across_grid(writer, *rows, lanes)
      : rows->lie_side_by_side
          ? shape_across_rows(writer, *rows, lanes, static_cast<int>(16 / traffic.lanes), std::ssize(held))
          : shape_along_rows(writer, *rows, lanes, std::ssize(held));
  shape.holds = shape.holds &&
                (rows->span_grid || writer.decide(Decision::Kind::Knob, {writer.subject, "holds"}, true,
                                                  "its operands kept on chip", "its operands loaded again"));
  const std::vector<StageId> own = group.in_order(writer.now());
  group_alike_reductions(writer, group);
  if (shape.holds) hold_operands(writer, group, held, rows->span_grid ? CopyVia::CpAsync : CopyVia::Plain);
  const std::vector<StageId> members = group.in_order(writer.now());
  for (const StageId stage : members) lay_out_member(writer, stage, group.members.at(stage), *rows, shape);
  for (const StageId stage : end_kernel(writer, members) | std::views::reverse)
    writer.inline_in(stage, stage, 1, "A block computes just the rows that it needs.");
  return own;
}

}  // namespace fusescope::autoschedule
