#include "autoschedule/recipes/pieces.h"

#include <algorithm>
#include <numeric>

#include "schedule/index_maps.h"
#include "schedule/nest.h"

namespace fusescope::autoschedule {
namespace {

constexpr int64_t most_pieces = 4;
constexpr int64_t shortest_piece = 16;

/// The greatest length that divides the axis and every place at which a read starts or ends along it.
int64_t piece_length(const StepWriter& writer, StageId stage, size_t root) {
  int64_t length = writer.extent(stage, writer.domain(stage).roots[root]);
  for (const Read& read : writer.now().nest->stages[stage].reads.reads) {
    for (const Expr& test : conjuncts(read.guard)) {
      if (test.kind() != ExprKind::NonNegative) continue;
      const std::vector<SumTerm> terms = terms_of(test.operands().front());
      const SumTerm& moving = terms.front();
      if (terms.size() == 2 && terms.back().part.is(1) && moving.part.kind() == ExprKind::Symbol &&
          root_of(moving.part.symbol()) == root && std::abs(moving.coefficient) == 1)
        length = std::gcd(length, terms.back().coefficient + (moving.coefficient < 0 ? 1 : 0));
    }
  }
  return length;
}

}  // namespace

AxisId split_in_pieces(StepWriter& writer, StageId stage, AxisId& axis) {
  const std::vector<AxisId>& roots = writer.domain(stage).roots;
  const auto root = std::ranges::find(roots, axis);
  if (root == roots.end()) return {};
  const int64_t length = piece_length(writer, stage, root - roots.begin());
  const int64_t count = writer.extent(stage, axis) / length;
  const std::string name = cat('`', writer.name(stage), '`');
  if (count == 1 || count > most_pieces || length % shortest_piece != 0 ||
      !writer.decide(Decision::Kind::Knob, {writer.name(stage), "pieces"}, true,
                     "all pieces of " + name + " in each thread", "one piece of " + name + " in each thread"))
    return {};
  writer.specialize(stage, {&axis, 1}, "Its pieces are then constants.");
  const Halves halves = writer.split_tile(stage, axis, length, {"piece", "in_piece"},
                                          "It is joined from pieces, which may read the same elements.");
  axis = halves.inner;
  return halves.outer;
}

}  // namespace fusescope::autoschedule
