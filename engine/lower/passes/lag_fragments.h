#pragma once

#include <span>

#include "kernel/program.h"

namespace fusescope::lowering {

/// A matmul on mma.sync that `lag` names.
struct LaggedFragments {
  int kernel = 0;
  Expr outer_loop;  ///< The outermost of its loops along K,
  Expr inner_loop;  ///< and the one that loads its fragments, an even number of times.
  Origin origin;
};

/// Multiplies each step's fragments after the next step's loads have started, even where a barrier lies
/// between the two. The first instructions add zeros.
///
///     for k < n:                    f[1] = 0
///       barrier                     for k < n:
///       for j < 4:            =>      barrier
///         f = load(k, j)              for j < 4:
///         mma(f)                        f[j % 2] = load(k, j); mma(f[(j + 1) % 2])
///                                   mma(f[1])
[[nodiscard]] ir::Program lag_fragments(ir::Program program, std::span<const LaggedFragments> matmuls);

}  // namespace fusescope::lowering
