// Integers and conditions that follow from an element's position, such as a causal mask.
#pragma once

#include "schedule/cells.h"

namespace fusescope {

/// The integers that a mask takes from data, such as `lengths[b]`. Each gets a `SymbolUse::Length` symbol.
/// An expression of them is right while each lies strictly between `-limit` and `limit`.
struct Lengths {
  static constexpr int64_t limit = int64_t{1} << 24;
  std::vector<Expr> apart_from;  ///< Symbols that the index of a length may not mention.
  std::vector<Cell> cells;
};

/// Its range is that of the tensor's type, clamped to the limit.
Expr length_symbol(uint64_t id, const ScheduledTensor& tensor);

/// The cell's value as an expression of the symbols in its index, if it is made of `iota`s, sizes, small
/// numbers and, if they are given, `lengths`. `on_the_way` gets the integers that it compares, which the
/// index type must hold.
std::optional<Expr> value_by_position(const Schedule& schedule, const Cell& cell,
                                      std::vector<Expr>* on_the_way = nullptr, Lengths* lengths = nullptr);

}  // namespace fusescope
