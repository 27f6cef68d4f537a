// Following a simulation from within. A kernel that is watched is compiled with further instructions, which
// call the observer, and runs on one host thread. Any other pays nothing.
#pragma once
#include <functional>

#include "sim/machine.h"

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
  /// They have run `store`: a store, an intrinsic that writes, or the start of an async copy.
  virtual void wrote(Warp& warp, const Probe& probe, const Instruction& store) = 0;
  /// Every warp waits at the barrier; if it is null, every warp has ended.
  virtual void gathered(ThreadBlock& /*block*/, const Instruction* /*barrier*/) {}
  /// The simulation is about to end, with the block as it was at that moment.
  virtual void halted(ThreadBlock& /*block*/, const Halt& /*halt*/) {}
};

/// What the instruction that `Observer::wrote` is given has written: runs of `count` elements, each by a
/// lane.
const Array& written_array(const Instruction& store);
using WrittenRun = std::function<void(int lane, int64_t first, int64_t count)>;
void for_each_written(const Instruction& store, Warp& warp, const WrittenRun& visit);

/// For both, `number` is a position in `KernelCode::probes`. The second follows its store.
const Instruction* report_statement(const Instruction& instruction, Warp& warp);
const Instruction* report_write(const Instruction& instruction, Warp& warp);

}  // namespace fusescope::sim
