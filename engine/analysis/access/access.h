// The global and shared loads and stores of a program, and what they cost at given sizes. Nothing is run:
// the counts follow from the indices. docs/access.md says what is assumed of the compiler and the hardware.
#pragma once
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "analysis/access/request.h"
#include "base/progress.h"
#include "kernel/program.h"

namespace fusescope {

/// Sums of `RequestCost` over a whole launch.
struct AccessCounts {
  int64_t requests = 0;
  int64_t lanes = 0;
  int64_t transactions = 0;
  int64_t ideal = 0;
  bool sampled = false;    ///< Scaled up from a sample of the requests.
  bool from_data = false;  ///< An index is data, and was guessed.

  /// Spare sectors, or bank conflicts.
  [[nodiscard]] int64_t excess() const { return transactions - ideal; }
  AccessCounts& operator+=(const AccessCounts& other);
};

/// One of the numbers that pick a request: a block index, the warp, or the iteration of a loop.
struct AccessCoordinate {
  std::string name;
  int64_t extent = 1;
  /// The compiler sees this many consecutive iterations at once, and may serve them by fewer instructions.
  int64_t copies = 1;
  int64_t stride = 0;  ///< The elements between two of those.
  Origin origin;
};

/// The coordinates are the three block indices, the warp, and then the loops from the outermost.
inline constexpr size_t warp_coordinate = 3;
using AccessPlace = std::vector<int64_t>;

/// One instruction of the compiled kernel.
struct AccessInstruction {
  int64_t offset = 0;  ///< In elements, from `MemoryAccess::base`.
  int count = 1;
  /// The statement that it is counted for, which is the first to need it.
  const ir::Statement* statement = nullptr;
  bool own = true;   ///< That is this very access.
  int64_t copy = 0;  ///< The first of the coordinates' copies to need it; the innermost is the lowest digit.
};

/// A load or store as the code has it. A function's appear once for each call.
struct MemoryAccess {
  int kernel = 0;
  const ir::Statement* statement = nullptr;  ///< Points into the program.
  Origin origin;                             ///< Within a function, that of the call.
  ir::BufferId buffer;                       ///< Never a parameter.
  Memory memory = Memory::Global;
  int element_bytes = 4;
  int count = 1;  ///< The elements that the statement takes at once.
  bool writes = false;
  bool async = false;

  std::array<int64_t, 3> block = {1, 1, 1};
  std::vector<AccessCoordinate> coordinates;
  /// A lane touches the element `base + offset`, plus the strides of its copies, where all `guards` hold.
  /// They mention thread indices, and for coordinate k an Index symbol with that id: its value / `copies`.
  Expr base;
  int64_t offset = 0;
  std::vector<Expr> guards;
  std::vector<AccessInstruction> instructions;  ///< By offset.

  AccessCounts counts;
  AccessPlace worst;  ///< Of a request with the most excess.

  /// The elements of its widest instruction, which is above `count` where the compiler joins neighbours.
  [[nodiscard]] int issued_count() const;
};

struct AnalysisCache;

struct AccessOptions {
  /// How many requests to look at, for all accesses of a kernel. Each gets at least 512 and at most 32,768.
  int64_t budget = 100'000;
  Progress progress;  ///< Once it is cancelled the result is incomplete.
  AnalysisCache* cache = nullptr;
  /// Gets each kernel's accesses once they are counted.
  std::function<void(std::span<const MemoryAccess>)> counted;
};

/// In program order, without those that make no request at these sizes. The program must be launchable.
std::vector<MemoryAccess> analyse_accesses(const ir::Program& program, const SizeValues& sizes,
                                           const AccessOptions& options = {});

/// Of one kernel, whatever the cache holds.
std::vector<MemoryAccess> analyse_kernel_accesses(const ir::Program& program, int kernel,
                                                  const SizeValues& sizes, int64_t budget);

struct AccessTotals {
  AccessCounts global_loads;
  AccessCounts global_stores;
  AccessCounts shared_loads;
  AccessCounts shared_stores;

  [[nodiscard]] AccessCounts of(Memory memory) const;
};

/// Of one kernel, or by default of all. `accesses` are in program order.
AccessTotals totals_of(std::span<const MemoryAccess> accesses, int kernel = -1);

struct PlacedRequest {
  WarpRequest request;
  AccessInstruction instruction;
  PerLane<std::array<int64_t, 3>> threads = {};
};

/// The request that serves the access at a place within its coordinates' extents. It may have no lanes.
PlacedRequest request_at(const MemoryAccess& access, const AccessPlace& place);

}  // namespace fusescope
