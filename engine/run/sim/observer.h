// Following a simulation from within. A kernel that is watched is compiled with further instructions, which
// call the observer, and runs on one host thread. Any other pays nothing.
#pragma once
#include "run/sim/machine.h"

namespace fusescope::sim {

/// A call may take as long as it likes, and may throw Halt.
class Observer {
 public:
  virtual ~Observer() = default;

  /// Asked as each kernel is compiled, and then for each of its statements.
  virtual bool watches(const ir::Kernel& kernel) = 0;
  virtual bool stops_before(const ir::Statement& /*statement*/) { return false; }

  /// The block to run next. Positions count up from 0, and every block must come once.
  virtual int64_t block_at(const KernelCode& /*code*/, int64_t position) { return position; }
  /// The warp's active lanes are about to run the statement.
  virtual void before(Warp& /*warp*/, const Probe& /*probe*/) {}
  /// They have run `store`, a store or the start of an async copy: `number` elements from `array[a]` on.
  virtual void wrote(Warp& warp, const Probe& probe, const Instruction& store) = 0;
  /// Every warp waits at the barrier; if it is null, every warp has ended.
  virtual void gathered(ThreadBlock& /*block*/, const Instruction* /*barrier*/) {}
  /// The simulation is about to end, with the block as it was at that moment.
  virtual void halted(ThreadBlock& /*block*/, const Halt& /*halt*/) {}
};

/// For both, `number` is a position in `KernelCode::probes`. The second follows its store.
const Instruction* report_statement(const Instruction& instruction, Warp& warp);
const Instruction* report_write(const Instruction& instruction, Warp& warp);

}  // namespace fusescope::sim
