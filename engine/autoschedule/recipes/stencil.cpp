// A thread computes a patch of results from a window that it loads once into registers. It walks down the
// image with its weights.
#include <algorithm>
#include <bit>
#include <numeric>
#include <ranges>

#include "autoschedule/recipes/windows.h"

namespace fusescope::autoschedule {
namespace {

/// L1 serves fewer taps as fast as memory brings the image.
constexpr int64_t usual_taps = 9;
constexpr int64_t stencil_threads = 128;

struct Patch {
  AxisId down;  ///< Its long side.
  int64_t height = 1;
  int64_t lanes = 1;
  AxisId walked;
  int64_t steps = 1;
};

Patch patch_for(StepWriter& writer, StageId lead, const Traffic& traffic, const Stencil& stencil) {
  const AxisId innermost = traffic.kept.back();
  const bool slides_along_lanes = stencil.reach.contains(innermost);
  std::vector<AxisId> others = traffic.kept;
  std::erase_if(others, [&](AxisId loop) { return loop == innermost || !stencil.reach.contains(loop); });
  Patch patch;
  const int64_t wide = std::gcd(traffic.lanes, writer.extent(lead, innermost));
  const int64_t lanes =
      others.empty() ? wide : std::min<int64_t>(wide, slides_along_lanes || stencil.taps > 9 ? 2 : 4);
  patch.lanes = writer.choose("lanes", lanes, {lanes / 2, std::min(2 * lanes, wide)});
  if (others.empty()) return patch;
  patch.down = others.back();
  const int64_t length = writer.extent(lead, patch.down);
  const int64_t height =
      stencil.reach.at(patch.down).second > 1 || (!slides_along_lanes && patch.lanes > 2) ? 4 : 8;
  const int64_t most = most_in_patch(writer, lead) / patch.lanes / writer.extent(lead, traffic.reduced);
  const auto fitted = [&](int64_t wanted) { return even_piece(length, std::min(wanted, most)); };
  patch.height = writer.choose("patch", fitted(height), {fitted(fitted(height) / 2), fitted(2 * height)});
  // Across channels each thread has weights of its own, which lie far from its neighbour's.
  if (slides_along_lanes) return patch;
  patch.walked = others.size() > 1 ? others.front() : AxisId();
  const int64_t threads = writer.extent(lead, traffic.kept) / patch.lanes / patch.height;
  const int64_t steps = std::clamp<int64_t>(threads / (writer.target.multiprocessors * 1024), 1, 16);
  const int64_t rows = writer.extent(lead, patch.walked);
  patch.steps = writer.choose("walk", even_piece(rows, steps),
                              {even_piece(rows, steps / 2), even_piece(rows, 2 * steps)});
  return patch;
}

/// The operands that stay the same along the walk.
std::vector<TensorId> weights_of(const StepWriter& writer, StageId lead, const Traffic& traffic,
                                 const Patch& patch) {
  std::vector<TensorId> weights;
  for (const Stream& stream : traffic.streams) {
    if (patch.steps > 1 && !stream.writes && stream.stride[patch.walked] == 0 &&
        stream.stride[patch.down] == 0 && !std::ranges::contains(weights, stream.tensor) &&
        is_read_only_by(writer.now(), stream.tensor, {&lead, 1}))
      weights.push_back(stream.tensor);
  }
  return weights;
}

}  // namespace

bool has_wide_window(const StepWriter& writer, StageId stage) {
  return find_stencil(writer, stage).taps >= usual_taps;
}

std::vector<StageId> schedule_stencil(StepWriter& writer, StageId lead, const Table<StageId, bool>& open) {
  const Stencil stencil = find_stencil(writer, lead);
  if (!stencil.source) return {};
  const Traffic traffic = traffic_of(writer, lead);
  std::vector<StageId> members = gather_group(writer.now(), lead, open).members();
  if (!is_read_only_by(writer.now(), stencil.source, members) ||
      !writer.decide(Decision::Kind::Recipe, {writer.subject, "patches"}, stencil.taps >= usual_taps,
                     cat("a patch of `", writer.subject, "` for each thread"),
                     cat("each element of `", writer.subject, "` on its own")))
    return {};
  const std::vector<StageId> own = members;
  group_reductions(writer, members);
  const Patch patch = patch_for(writer, lead, traffic, stencil);
  writer.specialize(lead, inner_axes(traffic.kept), "Indices then divide by constants.");
  writer.specialize(lead, traffic.reduced, "The window is then a constant.");
  std::vector<AxisId> loops = traffic.kept;
  const auto take = [&](AxisId axis, int64_t count, const HalfNames& names, std::string note) {
    if (!axis || count == 1) return AxisId();
    const Halves halves = writer.split_tile(lead, axis, count, names, std::move(note));
    std::ranges::replace(loops, axis, halves.outer);
    return halves.inner;
  };
  const AxisId walk =
      take(patch.walked, patch.steps, {"stretch", "step"}, "A thread keeps its weights for these.");
  const AxisId down =
      take(patch.down, patch.height, {"patch", "in_patch"}, "These share most of their windows.");
  const AxisId lanes = take(traffic.kept.back(), patch.lanes, {"vector", "element"},
                            cat("A thread takes ", patch.lanes, " neighbours."));
  const Halves block = writer.split_tile(lead, writer.merge(lead, loops, "flat", "One run of patches."),
                                         stencil_threads, {"block", "thread"}, "A thread for each patch.");
  std::vector<AxisId> order{block.outer, block.inner, walk, down, lanes};
  order.insert(order.end() - 1, traffic.reduced.begin(), traffic.reduced.end());
  writer.reorder(lead, order, "A thread's own loops go inside.");
  writer.parallelize(lead, block.outer, Parallel::BIDx, "A block for each piece.");
  writer.parallelize(lead, block.inner, Parallel::TIDx, "Neighbouring threads take neighbouring patches.");
  writer.parallelize(lead, lanes, Parallel::Vectorize, "Wide stores.");
  writer.spread(lead, std::span(members).subspan(1));
  close_kernel(writer, members);

  hold_window(writer, lead, stencil, walk ? 3 : 2, lanes && !stencil.reach.contains(traffic.kept.back()));
  for (const TensorId tensor : weights_of(writer, lead, traffic, patch))
    writer.inline_in(writer.cache(tensor, "_held", "It is the same at every step."), lead, 2,
                     "A thread's own weights.");
  return own;
}

}  // namespace fusescope::autoschedule
