// What one warp of a kernel executes, roughly as the compiler will leave it.
#pragma once
#include <bit>
#include <map>

#include "kernel/program.h"

namespace fusescope::estimate {

struct WarpWork {
  // Instructions.
  double arithmetic = 0;
  double indexing = 0;
  double divisions = 0;  ///< Of indices, by a number that is not a constant.
  double branches = 0;
  double predicates = 0;  ///< Tests of so little code that it needs no branch.
  double accesses = 0;    ///< To global and shared memory.
  double stack_accesses = 0;
  double shuffles = 0;

  double special = 0;  ///< Those of `arithmetic` that take the special-function unit.
  double fused = 0;    ///< Those that add a product, and so become one with it.
  double widened = 0;  ///< Those that only make a 16-bit float an f32.
  /// Those that wait for the one before, since no unrolled copy has work to put between them.
  double chained = 0;
  double carried = 0;  ///< Updates of a total, each of which needs the one before.
  double barriers = 0;
  double cluster_barriers = 0;
  double arrivals = 0;
  /// How often it waits for global loads: if all loads between two barriers or turns of a loop start
  /// together, and if none moves past a branch.
  double fewest_waits = 0;
  double most_waits = 0;
};

/// 0 to 3, for 1 to 8 bytes.
inline size_t width_class(DType type) { return std::countr_zero(static_cast<unsigned>(size_of(type))); }

/// What TMA moves for one block, to or from one global buffer.
struct TmaTraffic {
  bool writes = false;
  double boxes = 0;
  double bytes = 0;
};

struct WarpsWork {
  WarpWork average;
  WarpWork first;                                ///< It also does what only one thread or block does.
  std::array<double, 4> tensor_operations = {};  ///< The average warp's, by the operands' `width_class`.
  double most_trips = 1;                         ///< Of any code that stays in a loop.
  double operand_bytes = 0;  ///< That wgmma reads from shared memory, for the average warp.
  std::map<ir::BufferId, TmaTraffic> boxes;
  /// For a statement that stores to global memory: how many of its runs follow each other in straight code.
  std::map<const ir::Statement*, double> bursts;
};

WarpsWork count_warp_work(const ir::Program& program, const ir::Kernel& kernel, const SizeValues& sizes);

}  // namespace fusescope::estimate
