// The simulator's reports. Each names the buffer, the threads and the CUDA lines.
#pragma once
#include "sim/machine.h"

namespace fusescope::sim {

/// One thread's access to one element.
struct Touch {
  const Warp& warp;
  int lane = 0;
  const Instruction& instruction;
  const Array& array;
  int64_t element = 0;
  bool writes = false;
};

/// The access is out of bounds or misaligned.
[[noreturn]] void fail_address(const Touch& touch, int count);
[[noreturn]] void fail_race(const Touch& touch, const Conflict& conflict);
[[noreturn]] void fail_in_flight(const Touch& touch, Access copy);
/// `other` is the buffer whose data lies there instead, if any.
Halt unwritten_read(const Touch& touch, ir::BufferId other);

[[noreturn]] void fail_unwritten_local(const Touch& touch);
/// The access, then `before`, the line of the site `other`, and `after`.
[[noreturn]] void fail_unordered(const Touch& touch, std::string_view code, std::string_view before,
                                 uint32_t other, std::string_view after);
/// The thread, then `does`, the instruction's line, and `but`.
[[noreturn]] void fail_operation(const Warp& warp, const Instruction& instruction, std::string_view code,
                                 std::string_view does, std::string_view but);

[[noreturn]] void fail_overflow(const Warp& warp, int lane, const Instruction& check, int64_t value);
[[noreturn]] void fail_shuffle(const Warp& warp, const Instruction& shuffle);
/// `absent` is a thread of the same block, which ended or waits at `elsewhere`.
[[noreturn]] void fail_barrier(const Warp& warp, const Instruction& barrier, int absent,
                               const Instruction* elsewhere);
[[noreturn]] void fail_grid_barrier(const ThreadBlock& present, const ThreadBlock& absent);
[[noreturn]] void fail_block_ended(const RemoteRead& read);
/// Too few blocks arrived at the counter, or with `extra`, that block is one too many.
[[noreturn]] void fail_arrivals(const Launch& launch, const Arrivals& arrivals, int64_t element,
                                const ThreadBlock* extra);

}  // namespace fusescope::sim
