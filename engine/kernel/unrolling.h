// How far the compiler may unroll serial loops. Left alone, it spends seconds on unrolling nests of constant
// extent completely, which is not what the schedule asked for.
#pragma once
#include <unordered_map>

#include "kernel/program.h"

namespace fusescope::ir {

/// What the compiler itself takes for a loop whose extent it does not know.
inline constexpr int partial_unroll = 4;

/// The loops that need a limit, and that limit. Small ones are left to the compiler.
using UnrollLimits = std::unordered_map<const For*, int>;
UnrollLimits unroll_limits(const Block& body);

}  // namespace fusescope::ir
