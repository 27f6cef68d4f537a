// Index symbols are told apart by their ids. Each use has its own range of them.
#pragma once
#include "algebra/expr.h"

namespace fusescope {

enum class SymbolUse : uint8_t {
  Root,     ///< A stage's root axis, in index maps.
  Depth,    ///< The loop at that depth around a stage, while loops are being planned.
  Tile,     ///< An axis inside some depth, taken as a whole.
  Lookup,   ///< An index that is data.
  Arrival,  ///< Whether a block is the last to reach a stage's grid reduction.
  Code,     ///< A loop or definition in a kernel.
  Part,     ///< A shared part of a long index.
  Helper,   ///< A loop or definition in a device function.
  Length,   ///< An integer that a mask reads, while the mask is being analysed.
};

constexpr int symbol_use_shift = 48;

constexpr uint64_t symbol_id(SymbolUse use, uint64_t number) {
  return (static_cast<uint64_t>(use) << symbol_use_shift) + number;
}

inline std::optional<size_t> symbol_number(const Symbol& symbol, SymbolUse use) {
  if (symbol.kind != SymbolKind::Index || symbol.id >> symbol_use_shift != static_cast<uint64_t>(use))
    return std::nullopt;
  return symbol.id - symbol_id(use, 0);
}

/// Replaces the symbols of one use by `values[number]`.
inline Expr substitute(const Expr& expr, SymbolUse use, std::span<const Expr> values) {
  return substitute(expr, [&](const Symbol& symbol) {
    const auto number = symbol_number(symbol, use);
    return number ? std::optional(values[*number]) : std::nullopt;
  });
}

}  // namespace fusescope
