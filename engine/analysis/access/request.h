// What one load or store of one warp costs. docs/access.md gives the rules.
#pragma once
#include <array>
#include <cstdint>

#include "base/parallel.h"

namespace fusescope {

inline constexpr int sector_bytes = 32;
inline constexpr int bank_bytes = 4;
inline constexpr int bank_count = 32;

template <class T>
using PerLane = std::array<T, warp_size>;

struct WarpRequest {
  Memory memory = Memory::Global;
  bool writes = false;
  int bytes = 4;                  ///< A lane's: 1, 2, 4, 8 or 16. Addresses are multiples of it.
  uint32_t active = 0;            ///< A bit for each lane that takes part.
  PerLane<int64_t> address = {};  ///< In bytes from the start of the buffer.

  [[nodiscard]] bool has(int lane) const { return (active >> lane & 1) != 0; }
};

/// A transaction is a sector of global memory, or a wavefront (one pass over the banks) of shared memory.
struct RequestCost {
  int transactions = 0;
  /// The sectors that the distinct bytes would fill, or one wavefront for each group of lanes at work.
  int ideal = 0;
  /// Which transaction serves each active lane, from 0. Sectors are in the order of their addresses.
  PerLane<uint8_t> served_by = {};
};

RequestCost cost_of(const WarpRequest& request);

/// Shared memory serves a warp in groups of this many neighbouring lanes. Only those of one group conflict.
int lanes_in_a_group(const WarpRequest& request);

}  // namespace fusescope
