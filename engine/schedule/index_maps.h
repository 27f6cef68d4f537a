// What each op iterates over, and which element of each operand it reads there.
#pragma once
#include "schedule/schedule.h"

namespace fusescope {

/// The unscheduled domain of one of the fusion's ops, or of a copy.
Domain domain_of(const Schedule& schedule, const Part& part);

/// The symbol that stands for a stage's root `k` in index maps.
Expr root_symbol(size_t k, const Expr& extent);
/// The root that a symbol stands for.
std::optional<size_t> root_of(const Symbol& symbol);
std::vector<Expr> root_symbols(const Domain& domain);

struct OperandMap {
  std::vector<Expr> index;  ///< Of root symbols, and right only where `guard` holds.
  Expr guard = 1;           ///< Elsewhere the op does not read this operand.
  /// Its index on this axis is data: the value of the op's index, or the place that a `scatter` found.
  int lookup_axis = -1;
  bool at_finish = false;  ///< A reduction reads it once for each result, not for each term.
};

/// What a part reads: the accumulators of an earlier part, then its op's operands, then its `rescale`.
/// An entry is none for a literal, a size, and an operand that belongs to the other half of an rfactor.
std::vector<TensorId> part_operands(const Part& part);

/// The map for entry `operand` of `part_operands`.
OperandMap operand_map(const Schedule& schedule, const Stage& stage, const Part& part, size_t operand);

/// For each root, the places at its ends that the stage neither computes nor reduces.
std::vector<Margin> root_margins(const Schedule& schedule, const Stage& stage);

/// Whether `index` is outside the margins of a tensor of this shape.
Expr is_specified(std::span<const Expr> index, std::span<const Expr> shape, std::span<const Margin> margins);

/// The row-major number of an element. Axes of extent 1 do not count, whatever `at` has for them.
Expr flat_index(std::span<const Expr> shape, std::span<const Expr> at);

}  // namespace fusescope
