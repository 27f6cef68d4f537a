// The lengths in a mask such as `j < lengths[b]`, which a block reads once to find its live tiles.
#pragma once

#include "lower/plan/plan.h"
#include "schedule/positions.h"

namespace fusescope::lowering {

/// Adds those of a mask's lengths that the stage's block can load, and whose indices do not change meanwhile.
void add_lengths(Plan& plan, StageId stage, const Lengths& lengths, const SymbolFilter& changes,
                 std::vector<LoadedLength>& loaded);

/// An expression of the stage's root symbols and `lengths`, at `roots`. A length that is not loaded stays.
Expr with_lengths(const Plan& plan, const Expr& expr, const Lengths& lengths, std::span<const Expr> roots,
                  std::span<const LoadedLength> loaded);

/// Where none was clamped.
Expr are_exact(std::span<const LoadedLength> loaded);

void load_lengths(const Plan& plan, Code& code, std::span<const LoadedLength> loaded);

}  // namespace fusescope::lowering
