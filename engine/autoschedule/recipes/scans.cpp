// A tile of terms is loaded at once and scanned in registers, and its total is carried to the next. Threads,
// and then blocks, go along the scan's axis as far as the other axes leave the GPU idle.
#include <algorithm>
#include <bit>
#include <numeric>

#include "autoschedule/recipes/recipes.h"
#include "schedule/running_state.h"

namespace fusescope::autoschedule {
namespace {

constexpr int64_t scan_threads = 256;
constexpr int64_t threads_in_waiting_block = 512;
constexpr int64_t busy_threads = 1024;  ///< On a multiprocessor.
constexpr int64_t tile_bytes_of_thread = 128;
constexpr int64_t line_bytes = 128;

int64_t power_of_two_above(int64_t count) { return static_cast<int64_t>(std::bit_ceil<uint64_t>(count)); }

/// Along the axis: `[trip][blocks][threads][run][lanes][vector]`. Across it: `[strip][side][vector]`.
struct ScanShape {
  bool is_innermost = false;
  int64_t vector = 1;
  int64_t lanes = 1;  ///< Neighbouring threads, where the axis is innermost.
  int64_t run = 1;
  int64_t threads = 1;
  int64_t blocks = 1;
  int64_t side = 1;
  int64_t strips = 1;
  bool is_cluster = false;

  [[nodiscard]] int64_t terms_of_block() const { return threads * run * lanes * (is_innermost ? vector : 1); }
};

/// The most vectors of terms that a thread can keep as states.
int64_t longest_run(const StepWriter& writer, StageId lead, int64_t vector) {
  int64_t bytes = 0;
  for (const StateSlot& slot : running_state(writer.now().stages[lead].parts.front()).slots)
    bytes += std::max(size_of(slot.type), 4);
  return std::clamp<int64_t>(tile_bytes_of_thread / bytes / vector, 1, 8);
}

ScanShape shape_along_rows(const StepWriter& writer, StageId lead, const Traffic& traffic) {
  const int64_t rows = writer.extent(lead, traffic.kept);
  const int64_t length = writer.extent(lead, traffic.reduced);
  // Beyond 16 bytes of results, a warp's stores would each fill only a part of their sectors.
  const int64_t most_lanes =
      std::min<int64_t>(traffic.lanes, std::max(32 / traffic.streams.back().element_bytes, 1));
  ScanShape shape{.is_innermost = true, .vector = rows == 1 ? most_lanes : std::gcd(most_lanes, length)};
  const int64_t vectors = divide_up(length, shape.vector);
  const int64_t multiprocessors = writer.target.multiprocessors;
  shape.lanes = std::min<int64_t>(power_of_two_above(vectors), warp_size);
  shape.run = std::min(longest_run(writer, lead, shape.vector), divide_up(vectors, shape.lanes));
  const auto warps_needed = [&] { return divide_up(vectors, shape.lanes * shape.run); };
  while (shape.run > 1 && rows * warps_needed() * shape.lanes < multiprocessors * scan_threads)
    shape.run = divide_up(shape.run, 2);
  const int64_t most_threads = rows < 4 * multiprocessors ? threads_in_waiting_block : scan_threads;
  shape.threads = std::min(warps_needed(), most_threads / warp_size);
  shape.side = shape.threads > 1 ? 1 : std::min(scan_threads / shape.lanes, power_of_two_above(rows));
  shape.strips = divide_up(rows, shape.side);
  return shape;
}

ScanShape shape_along_columns(StepWriter& writer, StageId lead, const Traffic& traffic) {
  const int64_t length = writer.extent(lead, traffic.reduced);
  ScanShape shape{.vector = std::gcd(traffic.lanes, writer.extent(lead, traffic.kept.back()))};
  // Where there are few columns, narrower vectors give more of them to each multiprocessor.
  constexpr int64_t vectors_to_fill = 15;
  while (shape.vector > 1 &&
         writer.extent(lead, traffic.kept) / shape.vector < vectors_to_fill * writer.target.multiprocessors)
    shape.vector /= 2;
  shape.vector = writer.choose(
      "lanes", shape.vector,
      {shape.vector / 2,
       std::gcd(2 * shape.vector, std::gcd(traffic.lanes, writer.extent(lead, traffic.kept.back())))});
  const int64_t most_threads =
      writer.choose("threads", threads_in_waiting_block, {scan_threads, 4 * scan_threads});
  const int64_t vectors = writer.extent(lead, traffic.kept) / shape.vector;
  shape.run = std::min(longest_run(writer, lead, shape.vector), length);
  shape.run = writer.choose("run", shape.run, {shape.run / 2});
  const int64_t element_bytes = std::ranges::min(traffic.streams, {}, &Stream::element_bytes).element_bytes;
  // A few more blocks than multiprocessors would leave most of them idle in the second round.
  const bool has_few_lines =
      vectors * shape.vector * element_bytes / line_bytes < 2 * writer.target.multiprocessors - 8;
  const int64_t run_bytes = writer.choose("strip_bytes", has_few_lines ? line_bytes / 2 : line_bytes,
                                          {line_bytes / 4, line_bytes / 2, line_bytes});
  const int64_t narrowest = std::min({power_of_two_above(vectors), int64_t{warp_size},
                                      std::max<int64_t>(run_bytes / shape.vector / element_bytes, 1)});
  const int64_t wanted = writer.target.multiprocessors * busy_threads;
  while (shape.threads * vectors < wanted && shape.threads * shape.run < length &&
         shape.threads * narrowest < most_threads)
    shape.threads *= 2;
  shape.side = std::min(most_threads / shape.threads, power_of_two_above(vectors));
  shape.strips = divide_up(vectors, shape.side);
  return shape;
}

void share_among_blocks(const StepWriter& writer, int64_t length, ScanShape& shape) {
  const Target& target = writer.target;
  const int64_t tiles = divide_up(length, shape.terms_of_block());
  if (shape.strips >= target.multiprocessors || tiles <= 2) return;
  const int64_t threads = shape.threads * shape.lanes * shape.side;
  const int64_t resident = target.multiprocessors * std::min<int64_t>(busy_threads / threads, 2);
  // As few trips as can be, all equally long.
  shape.blocks = divide_up(tiles, divide_up(tiles, std::max<int64_t>(resident / shape.strips, 1)));
  shape.is_cluster = shape.blocks > 1 && shape.blocks <= target.max_cluster_blocks;
}

void lay_out_scan(StepWriter& writer, StageId lead, const Traffic& traffic, const ScanShape& shape) {
  const auto split = [&](AxisId axis, int64_t factor, const HalfNames& names, std::string note) {
    return writer.split(lead, axis, factor, names, std::move(note));
  };
  AxisId across = writer.merge(lead, traffic.kept, "line", "One run of independent scans.");
  AxisId along = traffic.reduced.front();
  AxisId& contiguous = shape.is_innermost ? along : across;
  const Halves vector = split(contiguous, shape.vector, {"vector", "element"},
                              cat("A thread takes ", shape.vector, " neighbours at a time."));
  contiguous = vector.outer;
  const Halves lane = split(along, shape.lanes, {"stretch", "lane"}, "These threads scan by shuffles.");
  const Halves run = split(lane.outer, shape.run, {"run", "step"}, "Several loads at a time.");
  const Halves thread = split(run.outer, shape.threads, {"tile", shape.is_innermost ? "warp" : "thread"},
                              "Their totals meet in shared memory.");
  const Halves block = split(thread.outer, shape.blocks, {"trip", "block"},
                             cat("There are few scans, so ", shape.blocks, " blocks share each."));
  const Halves strip =
      split(across, shape.side, {"strip", "line_in_strip"}, "A block takes several scans side by side.");
  // Blocks that wait for each other must all be resident, whatever the sizes become.
  const bool waits = shape.blocks > 1 && !shape.is_cluster;
  const Halves turn =
      waits && strip.outer && !writer.domain(lead).axes[strip.outer].extent.is_constant()
          ? split(strip.outer, shape.strips, {"turn", "strip"}, "No more blocks than can run at once.")
          : Halves{.inner = strip.outer};
  writer.reorder(lead,
                 {turn.outer, turn.inner, strip.inner, block.inner, thread.inner, lane.inner, block.outer,
                  run.inner, vector.inner},
                 "A thread's own loops go inside.");
  writer.parallelize(lead, turn.inner, Parallel::BIDx, "Independent scans go to blocks.");
  writer.parallelize(
      lead, block.inner, turn.inner ? Parallel::BIDy : Parallel::BIDx,
      shape.is_cluster ? "They will be a cluster." : "They pass their totals on at a grid barrier.");
  std::vector<AxisId> threads = shape.is_innermost ? std::vector{lane.inner, thread.inner, strip.inner}
                                                   : std::vector{strip.inner, thread.inner};
  std::erase(threads, AxisId());
  for (size_t k = 0; k < threads.size(); ++k) {
    writer.parallelize(
        lead, threads[k], launch_dimensions[index_of(Parallel::TIDx) + k],
        k == 0 ? "Neighbouring threads read neighbouring elements." : "The rest of a block's threads.");
  }
  writer.parallelize(lead, run.inner, Parallel::Unroll, "These loads are in flight at once.");
  writer.parallelize(lead, vector.inner, Parallel::Vectorize, "Wide loads and stores.");
}

}  // namespace

std::vector<StageId> schedule_scan(StepWriter& writer, StageId lead, const Table<StageId, bool>& open) {
  const Traffic traffic = traffic_of(writer, lead);
  if (traffic.reduced.empty()) return schedule_pointwise(writer, lead, open);
  KernelGroup group = gather_group(writer.now(), lead, open);
  ScanShape shape = traffic.reduces_innermost || traffic.kept.empty()
                        ? shape_along_rows(writer, lead, traffic)
                        : shape_along_columns(writer, lead, traffic);
  share_among_blocks(writer, writer.extent(lead, traffic.reduced), shape);
  writer.specialize(lead, inner_axes(traffic.kept), "Indices then divide by constants.");
  for (const TensorId tensor : shared_operands(writer, group.members(), 0, true))
    group.others.push_back(writer.cache(tensor, "_held", "A tile's loads all start before its arithmetic."));
  lay_out_scan(writer, lead, traffic, shape);
  writer.spread(lead, group.others);
  for (const StageId stage : shape.is_cluster ? group.members() : std::vector<StageId>()) {
    if (writer.now().stages[stage].is_running_scan())
      writer.add(steps::Cluster{writer.name(stage)},
                 "The blocks pass their totals on through shared memory.");
  }
  close_kernel(writer, group.members());
  return group.members();
}

}  // namespace fusescope::autoschedule
