#pragma once

#include "kernel/program.h"

namespace fusescope::lowering {

inline constexpr int warpgroup_threads = 128;
inline constexpr int pingpong_groups = 2;

/// Turns `work`, written for one warpgroup, into code for two that take the iterations of `loop` in turn.
/// Each gets its own barriers, and its own copy of what it writes to shared memory.
///
///     for t < n:                for t < n, if t % 2 == group:
///       multiply(t)       =>      if t > 0: wait_turn
///       epilogue(t)               multiply(t)
///                                 if t + 1 < n: pass_turn
///                                 epilogue(t)
///
/// A turn covers every wait for a tile, since an mbarrier's parity tells only neighbouring rounds apart.
/// Copies from inputs to registers start before it.
void deal_out_iterations(ir::Program& program, ir::Block& work, const Expr& loop, const Expr& group,
                         const Origin& origin);

}  // namespace fusescope::lowering
