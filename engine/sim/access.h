// The instructions that touch memory. `a` is the index of the first element and `number` their count.
#pragma once
#include "sim/code.h"

namespace fusescope::sim {

/// Into `out`, one row of lanes an element.
Handler load_handler(const Array& array);
/// From `b`, laid out in the same way.
Handler store_handler(const Array& array);

const Instruction* allocate_local(const Instruction& instruction, Warp& warp);
const Instruction* allocate_shared(const Instruction& instruction, Warp& warp);
/// A store of the i32 `b` to the Status buffer.
const Instruction* raise_status(const Instruction& instruction, Warp& warp);

/// Loads `array[a]` from the block of rank `b` in the cluster.
Handler remote_load_handler(const Array& array);

/// From `source[b]` to `array[a]`. The site after the instruction's own is that of the read.
const Instruction* start_async_copy(const Instruction& instruction, Warp& warp);
const Instruction* commit_async_copies(const Instruction& instruction, Warp& warp);
/// Until `number` groups are pending.
const Instruction* await_async_copies(const Instruction& instruction, Warp& warp);

}  // namespace fusescope::sim
