// Reads a thread's variables out of a simulation that is standing still.
#pragma once
#include "debug/stepping/state.h"
#include "kernel/source_map.h"
#include "sim/machine.h"

namespace fusescope::sim {

/// Where the simulation stands.
struct Standstill {
  ThreadBlock* block = nullptr;
  Warp* running = nullptr;  ///< Null at a barrier and at the block's end.
  StopKind stop = StopKind::Step;
};

/// Fills in all that follows `has_thread`.
void inspect_thread(const Standstill& standstill, int thread, const Listing& cuda, DebugState& state);

}  // namespace fusescope::sim
