// What a kernel asks of the GPU. Nothing here depends on a fitted constant.
#pragma once
#include "analysis/cost/estimate.h"
#include "analysis/cost/warp_work.h"

namespace fusescope::estimate {

inline constexpr double line_bytes = 128;

/// A chance to find data in a cache: in a loop's next turn, say, or in another block.
struct Reuse {
  /// The share of the access's sectors that is still needed if this chance and all before it are taken.
  double left = 1;
  /// The bytes that pass through one multiprocessor's L1, and through L2, between two uses.
  double l1_distance = 0;
  double l2_distance = 0;
};

/// One load or store of global memory, over the whole launch.
struct Flow {
  bool writes = false;
  bool updates = false;  ///< An atomic, for which L2 must also fetch what it does not hold.
  double requests = 0;
  double sectors = 0;
  double spare_sectors = 0;
  double lines = 0;
  double scatter = 0;  ///< 0 if a block uses whole lines at a time; 1 if one sector of each.
  /// Of a store: the share of its sectors that is left if those of one burst are joined.
  double joined = 1;
  std::vector<Reuse> reuses;  ///< The nearest first.
};

struct KernelWork {
  double blocks = 1;
  double threads = 1;         ///< Of a block,
  double warps = 1;           ///< as are these.
  double resident = 1;        ///< Blocks on a multiprocessor at once, however many there are to run.
  double working_blocks = 1;  ///< About how many are not idle, where the grid is larger than the data.
  double shared_bytes = 0;
  double spill_bytes = 0;
  WarpsWork warp;
  std::vector<Flow> flows;
  double wavefronts = 0;
  double bank_conflicts = 0;
  /// What it reads of each global buffer, plus what it writes. A slice or a lookup uses only a part.
  std::map<ir::BufferId, double> used_bytes;
};

std::vector<KernelWork> count_work(const ir::Program& program, const SizeValues& sizes, const Target& target,
                                   const EstimateOptions& options);

}  // namespace fusescope::estimate
