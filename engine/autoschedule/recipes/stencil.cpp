// A thread computes a patch of results from a window that it loads once into registers. It walks down the
// image with its weights.
#include <algorithm>
#include <bit>
#include <numeric>
#include <ranges>

#include "autoschedule/recipes/recipes.h"
#include "fusion/op_table.h"
#include "schedule/index_maps.h"

namespace fusescope::autoschedule {
namespace {

constexpr int64_t fewest_taps = 4;
/// L1 serves fewer taps as fast as memory brings the image.
constexpr int64_t usual_taps = 9;
constexpr int64_t most_taps = 169;
constexpr int64_t stencil_threads = 128;
/// A longer loop would not be unrolled, and the window would leave the registers.
constexpr int64_t most_patch_statements = 3600;

struct Stencil {
  TensorId source;
  int64_t taps = 0;
  /// For each of the lead's roots along which results share taps: how many one has, and how far the next lies.
  std::map<AxisId, std::pair<int64_t, int64_t>> reach;
};

/// How the reads of one tensor spread along one of its axes. None unless they move together.
std::optional<std::pair<AxisId, std::pair<int64_t, int64_t>>> reach_along(const StepWriter& writer, StageId stage,
                                                                          std::span<const Read* const> reads, size_t axis) {
  const Domain& domain = writer.domain(stage);
  const Expr& first = reads.front()->index[axis];
  int64_t least = 0;
  int64_t most = 0;
  for (const Read* read : reads) {
    const Expr offset = read->index[axis] - first;
    if (!offset.is_constant()) return std::nullopt;
    least = std::min(least, offset.constant());
    most = std::max(most, offset.constant());
  }
  AxisId moving;
  int64_t stride = 1;
  for (const SumTerm& term : terms_of(first)) {
    if (term.part.is_constant()) continue;
    const auto root = term.part.kind() == ExprKind::Symbol ? root_of(term.part.symbol()) : std::nullopt;
    if (!root) return std::nullopt;
    if (const AxisId own = domain.roots[*root]; domain.axes[own].is_reduction()) {
      most += std::abs(term.coefficient) * (writer.extent(stage, own) - 1);
    } else if (std::exchange(moving, own) || (stride = term.coefficient) < 0) {
      return std::nullopt;
    }
  }
  return std::pair(moving, std::pair(most - least + 1, stride));
}

/// The last tensor on the way to the stage of which each result takes the most neighbours.
Stencil find_stencil(const StepWriter& writer, StageId stage) {
  const Stage& declared = writer.now().stages[stage];
  if (!declared.is_plain() && (!declared.is_reduction() || declared.kind() == OpKind::Topk)) return {};
  const std::vector<Read>& all = writer.now().nest->stages[stage].reads.reads;
  std::map<TensorId, std::vector<const Read*>> by_tensor;
  for (const Read& read : all) {
    if (read.kind != Read::Kind::Lookup) by_tensor[read.tensor].push_back(&read);
  }
  Stencil best;
  for (const auto& [tensor, reads] : by_tensor) {
    if (declared.is_plain() && std::ssize(reads) < fewest_taps) continue;
    Stencil found{.source = tensor, .taps = 1};
    for (size_t axis = 0; axis < reads.front()->index.size() && found.taps > 0; ++axis) {
      const auto along = reach_along(writer, stage, reads, axis);
      found.taps *= along ? along->second.first : 0;
      if (along && along->first && along->second.first > along->second.second) found.reach.insert(*along);
    }
    const bool is_dense = declared.is_reduction() || 2 * std::ssize(reads) >= found.taps;
    if (!found.reach.empty() && is_dense && found.taps >= std::max(best.taps, fewest_taps) && found.taps <= most_taps)
      best = std::move(found);
  }
  return best;
}

/// Near `wanted`, and such that little of the last piece hangs over.
int64_t even_piece(int64_t length, int64_t wanted) {
  return divide_up(length, divide_up(length, std::max<int64_t>(wanted, 1)));
}

/// Roughly, for one result.
int64_t statements_of(const StepWriter& writer, StageId stage, const Traffic& traffic) {
  const Schedule& schedule = writer.now();
  const auto computes = [&](const Read& read) {
    return read.kind == Read::Kind::Folded && is_elementwise(schedule.stages[schedule.tensors[read.tensor].stage].kind());
  };
  return (std::ranges::count_if(schedule.nest->stages[stage].reads.reads, computes) + 4) *
         writer.extent(stage, traffic.reduced);
}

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
  const int64_t lanes = others.empty() ? wide : std::min<int64_t>(wide, slides_along_lanes || stencil.taps > 9 ? 2 : 4);
  patch.lanes = writer.choose("lanes", lanes, {lanes / 2, std::min(2 * lanes, wide)});
  if (others.empty()) return patch;
  patch.down = others.back();
  const int64_t length = writer.extent(lead, patch.down);
  const int64_t height = stencil.reach.at(patch.down).second > 1 || (!slides_along_lanes && patch.lanes > 2) ? 4 : 8;
  const int64_t most = most_patch_statements / statements_of(writer, lead, traffic) / patch.lanes;
  const auto fitted = [&](int64_t wanted) { return even_piece(length, std::min(wanted, most)); };
  patch.height = writer.choose("patch", fitted(height), {fitted(fitted(height) / 2), fitted(2 * height)});
  // Across channels each thread has weights of its own, which lie far from its neighbour's.
  if (slides_along_lanes) return patch;
  patch.walked = others.size() > 1 ? others.front() : AxisId();
  const int64_t threads = writer.extent(lead, traffic.kept) / patch.lanes / patch.height;
  const int64_t steps = std::clamp<int64_t>(threads / (writer.target.multiprocessors * 1024), 1, 16);
  const int64_t rows = writer.extent(lead, patch.walked);
  patch.steps = writer.choose("walk", even_piece(rows, steps), {even_piece(rows, steps / 2), even_piece(rows, 2 * steps)});
  return patch;
}

/// The operands that stay the same along the walk.
std::vector<TensorId> weights_of(const StepWriter& writer, StageId lead, const Traffic& traffic, const Patch& patch) {
  std::vector<TensorId> weights;
  for (const Stream& stream : traffic.streams) {
    if (patch.steps > 1 && !stream.writes && stream.stride[patch.walked] == 0 && stream.stride[patch.down] == 0 &&
        !std::ranges::contains(weights, stream.tensor) && is_read_only_by(writer.now(), stream.tensor, {&lead, 1}))
      weights.push_back(stream.tensor);
  }
  return weights;
}

/// Loads the window with its contiguous loop last, in vectors if no tap lies along it.
void lay_out_window(StepWriter& writer, StageId window, bool is_aligned) {
  const Domain& domain = writer.domain(window);
  const int outside = writer.now().stages[window].placement.position;
  const Stream source = traffic_of(writer, window).streams.front();
  std::vector<AxisId> order = domain.loops;
  const auto contiguous = std::ranges::find_if(order.begin() + outside, order.end(), [&](AxisId loop) {
    return source.stride[loop] == 1 && writer.extent(window, loop) > 1;
  });
  if (!is_aligned || contiguous == order.end()) return;
  std::rotate(contiguous, contiguous + 1, order.end());
  writer.reorder(window, order, "Its contiguous loop goes last.");
  writer.parallelize(window, order.back(), Parallel::Vectorize, "Wide loads.");
}

}  // namespace

bool has_wide_window(const StepWriter& writer, StageId stage) { return find_stencil(writer, stage).taps >= usual_taps; }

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
  const AxisId walk = take(patch.walked, patch.steps, {"stretch", "step"}, "A thread keeps its weights for these.");
  const AxisId down = take(patch.down, patch.height, {"patch", "in_patch"}, "These share most of their windows.");
  const AxisId lanes = take(traffic.kept.back(), patch.lanes, {"vector", "element"},
                            cat("A thread takes ", patch.lanes, " neighbours."));
  const Halves block = writer.split_tile(lead, writer.merge(lead, loops, "flat", "One run of patches."),
                                         stencil_threads, {"block", "thread"}, "A thread for each patch.");
  std::vector<AxisId> order{block.outer, block.inner, walk, down, lanes};
  order.insert(order.end(), traffic.reduced.begin(), traffic.reduced.end());
  writer.reorder(lead, order, "A thread's own loops go inside.");
  writer.parallelize(lead, block.outer, Parallel::BIDx, "A block for each piece.");
  writer.parallelize(lead, block.inner, Parallel::TIDx, "Neighbouring threads take neighbouring patches.");
  if (lanes && !traffic.reduced.empty()) {
    std::erase(order, lanes);
    order.push_back(lanes);
    writer.reorder(lead, order, "Its lanes go last.");
  }
  writer.parallelize(lead, lanes, Parallel::Vectorize, "Wide stores.");
  writer.spread(lead, std::span(members).subspan(1));
  close_kernel(writer, members);

  StageId window = writer.now().tensors[stencil.source].stage;
  if (!window || !writer.now().stages[window].placement.folded)
    window = writer.cache(stencil.source, "_window", "Each element is loaded once for all the patch.");
  writer.inline_in(window, lead, walk ? 3 : 2, "The patch's window waits in registers.");
  lay_out_window(writer, window, lanes && !stencil.reach.contains(traffic.kept.back()));
  for (const TensorId tensor : weights_of(writer, lead, traffic, patch))
    writer.inline_in(writer.cache(tensor, "_held", "It is the same at every step."), lead, 2, "A thread's own weights.");
  return own;
}

}  // namespace fusescope::autoschedule
