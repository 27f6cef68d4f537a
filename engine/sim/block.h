// Runs one block: each warp up to its next barrier, then the barrier, and so on.
#pragma once
#include <memory>

#include "sim/machine.h"

namespace fusescope::sim {

/// Registers and shared memory for one block of the launch at a time.
std::unique_ptr<ThreadBlock> make_block(Launch& launch);

/// Puts its warps at the start of the kernel, as the block `id`.
void reset_block(ThreadBlock& block, int64_t id);

/// Runs it from the interval `block.clock.now` to a cluster or grid barrier, which is returned, or to its
/// end. The clock is then at an unused interval. `known` is what cluster barriers have ordered so far.
/// In a cluster it also returns when it `is_stalled`, and `resume_phase` then goes on.
const Instruction* run_phase(ThreadBlock& block, std::vector<IntervalRange> known = {});
const Instruction* resume_phase(ThreadBlock& block);

/// Whether some of its warps wait for an mbarrier that only another block could help on.
bool is_stalled(const ThreadBlock& block);
[[noreturn]] void fail_stalled(const ThreadBlock& block);

}  // namespace fusescope::sim
