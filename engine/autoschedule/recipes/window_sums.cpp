// The gradient of a convolution's weights: a sum for each tap. A thread keeps them all, and walks over
// patches.
#include <algorithm>
#include <numeric>

#include "autoschedule/recipes/windows.h"

namespace fusescope::autoschedule {
namespace {

constexpr int64_t window_sum_threads = 128;

/// The sums that have the lead's shape and read its rows.
std::vector<StageId> sums_beside(const StepWriter& writer, StageId lead, const Table<StageId, bool>& open) {
  const Schedule& schedule = writer.now();
  const auto is_alike = [&](StageId stage) {
    return stage.index() < open.size() && open[stage] && schedule.stages[stage].kind() == OpKind::Sum &&
           std::ranges::equal(
               writer.domain(stage).axes, writer.domain(lead).axes,
               [](const Axis& a, const Axis& b) { return a.extent == b.extent && a.kind == b.kind; });
  };
  return is_alike(lead) ? gather_group(schedule, lead, is_alike).members() : std::vector<StageId>();
}

}  // namespace

std::vector<StageId> schedule_window_sums(StepWriter& writer, StageId lead,
                                          const Table<StageId, bool>& open) {
  std::vector<StageId> sums = sums_beside(writer, lead, open);
  const Stencil stencil = find_stencil_of_sums(writer, sums);
  const Traffic traffic = traffic_of(writer, lead);
  if (!stencil.source || traffic.kept.empty() || !is_read_only_by(writer.now(), stencil.source, sums))
    return {};
  writer.add(steps::Group{writer.name(lead), writer.names(std::span(sums).subspan(1))},
             "One pass for all taps.");
  writer.specialize(lead, traffic.kept, "Indices then divide by constants.");
  writer.specialize(lead, inner_axes(traffic.reduced), "Indices then divide by constants.");

  std::vector<AxisId> channels = traffic.kept;
  std::vector<AxisId> places = traffic.reduced;
  AxisId& innermost = traffic.reduces_innermost ? places.back() : channels.back();
  const bool has_vectors = !stencil.reach.contains(innermost);
  const auto down = std::ranges::find_if(places.rbegin(), places.rend(), [&](AxisId loop) {
    return loop != innermost && stencil.reach.contains(loop);
  });
  const int64_t wide = std::gcd(traffic.lanes, writer.extent(lead, innermost));
  const int64_t usual_lanes =
      down == places.rend() ? wide : std::min<int64_t>(wide, has_vectors && stencil.taps > 25 ? 1 : 2);
  const int64_t lanes =
      writer.choose("lanes", usual_lanes, {usual_lanes / 2, std::min(2 * usual_lanes, wide)});
  const Halves vector = writer.split(lead, innermost, lanes, {"vector", "element"},
                                     cat("A thread takes ", lanes, " neighbours."));
  innermost = vector.outer;
  Halves patch;
  if (down != places.rend()) {
    const int64_t length = writer.extent(lead, *down);
    const int64_t usual = even_piece(length, std::min<int64_t>(8, most_in_patch(writer, lead) / lanes));
    patch = writer.split_tile(lead, *down, writer.choose("patch", usual, {even_piece(length, usual / 2)}),
                              {"patch", "in_patch"}, "These share most of their windows.");
    *down = patch.outer;
  }
  const int64_t side = traffic.reduces_innermost ? 1 : warp_size;
  const Halves strip =
      writer.split(lead, writer.merge(lead, channels, "channel", "One run of results."), side,
                   {"strip", "column_thread"}, "Neighbouring threads take neighbouring channels.");
  const Halves trip =
      writer.split_tile(lead, writer.merge(lead, places, "place", "One run of patches."),
                        window_sum_threads / side, {"trip", "thread"}, "These threads share a channel.");
  const int64_t resident = writer.choose("resident", 4, {2, 8}) * writer.target.multiprocessors;
  const int64_t parts =
      std::clamp<int64_t>(resident / writer.extent(lead, strip.outer), 1, writer.extent(lead, trip.outer));
  const Halves part = writer.split_outer(lead, trip.outer, parts, {"part", "trip_in_part"},
                                         cat(parts, " blocks share a channel, to fill the GPU."));
  std::vector<AxisId> outside{strip.outer, strip.inner, part.outer, trip.inner, part.inner};
  std::erase(outside, AxisId());
  std::vector<AxisId> order = outside;
  order.insert(order.end(), {patch.inner, vector.inner});
  writer.reorder(lead, order, "The sums stay in registers while the patches pass.");
  writer.parallelize(lead, strip.outer, Parallel::BIDx, "Channels are independent, so they go to blocks.");
  writer.parallelize(lead, part.outer, Parallel::BIDy, "The last block to finish joins their results.");
  writer.parallelize(lead, strip.inner, Parallel::TIDx, "Neighbouring threads read neighbouring elements.");
  writer.parallelize(lead, trip.inner, strip.inner ? Parallel::TIDy : Parallel::TIDx,
                     "They meet at the end.");
  writer.parallelize(lead, vector.inner, Parallel::Vectorize, "Wide loads.");
  close_kernel(writer, {&lead, 1}, "It reduces across blocks, so the kernel ends here.");
  hold_window(writer, lead, stencil, static_cast<int>(outside.size()), has_vectors && vector.inner);
  return sums;
}

}  // namespace fusescope::autoschedule
