#include "run/sim/observer.h"

namespace fusescope::sim {

const Instruction* report_statement(const Instruction& instruction, Warp& warp) {
  const KernelCode& code = warp.block->launch->code;
  const Probe& probe = code.probes[instruction.number];
  for_each_lane(warp.active, [&](int lane) { warp.block->reached[warp.first_thread + lane] = &probe; });
  code.observer->before(warp, probe);
  return after(instruction);
}

const Instruction* report_write(const Instruction& instruction, Warp& warp) {
  const KernelCode& code = warp.block->launch->code;
  code.observer->wrote(warp, code.probes[instruction.number], *(&instruction - 1));
  return after(instruction);
}

}  // namespace fusescope::sim
