// The instructions that steer a warp. `number` is the jump, and `out` holds the construct's state.
#pragma once
#include "sim/code.h"

namespace fusescope::sim {

/// The state of an If.
struct BranchMasks {
  Mask outer = 0;
  Mask otherwise = 0;
};

/// Narrows the warp to the lanes where `a` holds. With none, jumps to the Else or the end.
const Instruction* begin_branch(const Instruction& instruction, Warp& warp);
const Instruction* switch_branch(const Instruction& instruction, Warp& warp);
const Instruction* end_branch(const Instruction& instruction, Warp& warp);

/// `out` is the index and `a` the extent.
const Instruction* begin_loop(const Instruction& instruction, Warp& warp);
const Instruction* repeat_loop(const Instruction& instruction, Warp& warp);

/// For the pipelined `array`: its Allocate, and a write to its element `a`.
const Instruction* begin_pipeline(const Instruction& instruction, Warp& warp);
const Instruction* note_stage(const Instruction& instruction, Warp& warp);

/// Makes the warp wait. `number` is a `Rendezvous`, which the block carries out once all its warps wait.
const Instruction* wait_for_block(const Instruction& instruction, Warp& warp);
enum class Rendezvous : uint8_t {
  BlockBarrier,
  SomeWarps,  ///< Those of the first `out` threads.
  OwnGroup,   ///< Those of the `out` neighbouring threads that the warp is among.
  ClusterBarrier,
  GridBarrier,
  Arrive,  ///< At `array[a]`, for `b` blocks; `out` is whether this is the last.
};

const Instruction* end_kernel(const Instruction& instruction, Warp& warp);

}  // namespace fusescope::sim
