// Bounds that are themselves expressions, and the proofs that rest on them.
#pragma once
#include "algebra/expr.h"

namespace fusescope {

using SymbolFilter = std::function<bool(const Symbol&)>;

/// Whether a symbol changes while a kernel runs, as loop and thread indices do and sizes do not.
inline bool varies(const Symbol& symbol) {
  return symbol.kind == SymbolKind::Index || symbol.kind == SymbolKind::Hardware;
}

/// A bound on `expr` over all values of the `free` symbols, which it no longer mentions.
std::optional<Expr> lower_bound(const Expr& expr, const SymbolFilter& free);
std::optional<Expr> upper_bound(const Expr& expr, const SymbolFilter& free);

/// A condition without the `free` symbols that implies `condition` for all their values.
Expr for_all(const Expr& condition, const SymbolFilter& free);

/// True only if it can be proven.
bool is_nonnegative(const Expr& expr);
/// True only if `condition` can be proven wherever `fact` holds.
bool implies(const Expr& fact, const Expr& condition);

}  // namespace fusescope
