#include "autoschedule/recipes/windows.h"

#include <algorithm>

#include "fusion/op_table.h"
#include "schedule/index_maps.h"
#include "schedule/nest.h"

namespace fusescope::autoschedule {
namespace {

constexpr int64_t fewest_taps = 4;
constexpr int64_t most_taps = 169;
constexpr int64_t most_patch_statements = 3600;

/// How the reads of one tensor spread along one of its axes. None unless they move together.
std::optional<std::pair<AxisId, std::pair<int64_t, int64_t>>> reach_along(const StepWriter& writer,
                                                                          StageId stage,
                                                                          std::span<const Read* const> reads,
                                                                          size_t axis, bool reduces_window) {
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
    if (const AxisId own = domain.roots[*root]; reduces_window && domain.axes[own].is_reduction()) {
      most += std::abs(term.coefficient) * (writer.extent(stage, own) - 1);
    } else if (std::exchange(moving, own) || term.coefficient < 0) {
      return std::nullopt;
    } else {
      stride = term.coefficient;
    }
  }
  return std::pair(moving, std::pair(most - least + 1, stride));
}

Stencil widest_stencil(const StepWriter& writer, std::span<const StageId> stages, bool reduces_window) {
  const StageId stage = stages.front();
  std::map<TensorId, std::vector<const Read*>> by_tensor;
  for (const StageId reader : stages) {
    for (const Read& read : writer.now().nest->stages[reader].reads.reads) {
      if (read.kind != Read::Kind::Lookup) by_tensor[read.tensor].push_back(&read);
    }
  }
  Stencil best;
  for (const auto& [tensor, reads] : by_tensor) {
    if (!reduces_window && std::ssize(reads) < fewest_taps) continue;
    Stencil found{.source = tensor, .taps = 1};
    for (size_t axis = 0; axis < reads.front()->index.size() && found.taps > 0; ++axis) {
      const auto along = reach_along(writer, stage, reads, axis, reduces_window);
      found.taps *= along ? along->second.first : 0;
      if (along && along->first && along->second.first > along->second.second) found.reach.insert(*along);
    }
    const bool is_dense = reduces_window || 2 * std::ssize(reads) >= found.taps;
    if (!found.reach.empty() && is_dense && found.taps >= std::max(best.taps, fewest_taps) &&
        found.taps <= most_taps)
      best = std::move(found);
  }
  return best;
}

}  // namespace

Stencil find_stencil(const StepWriter& writer, StageId stage) {
  const Stage& declared = writer.now().stages[stage];
  if (!declared.is_plain() && (!declared.is_reduction() || declared.kind() == OpKind::Topk)) return {};
  return widest_stencil(writer, {&stage, 1}, declared.is_reduction());
}

Stencil find_stencil_of_sums(const StepWriter& writer, std::span<const StageId> sums) {
  return std::ssize(sums) < fewest_taps ? Stencil() : widest_stencil(writer, sums, false);
}

int64_t even_piece(int64_t length, int64_t wanted) {
  return divide_up(length, divide_up(length, std::max<int64_t>(wanted, 1)));
}

int64_t most_in_patch(const StepWriter& writer, StageId stage) {
  const Schedule& schedule = writer.now();
  const auto computes = [&](const Read& read) {
    return read.kind == Read::Kind::Folded &&
           is_elementwise(schedule.stages[schedule.tensors[read.tensor].stage].kind());
  };
  return most_patch_statements / (std::ranges::count_if(schedule.nest->stages[stage].reads.reads, computes) +
                                  std::ssize(schedule.stages[stage].parts) + 3);
}

void hold_window(StepWriter& writer, StageId reader, const Stencil& stencil, int depth, bool has_vectors) {
  StageId window = writer.now().tensors[stencil.source].stage;
  if (!window || !writer.now().stages[window].placement.folded)
    window = writer.cache(stencil.source, "_window", "Each element is loaded once for all the patch.");
  writer.inline_in(window, reader, depth, "The patch's window waits in registers.");
  if (!has_vectors) return;
  const Stream source = traffic_of(writer, window).streams.front();
  std::vector<AxisId> order = writer.domain(window).loops;
  const auto contiguous = std::ranges::find_if(
      order.begin() + writer.now().stages[window].placement.position, order.end(),
      [&](AxisId loop) { return source.stride[loop] == 1 && writer.extent(window, loop) > 1; });
  if (contiguous == order.end()) return;
  std::rotate(contiguous, contiguous + 1, order.end());
  writer.reorder(window, order, "Its contiguous loop goes last.");
  writer.parallelize(window, order.back(), Parallel::Vectorize, "Wide loads.");
}

}  // namespace fusescope::autoschedule
