// GPU architectures and their limits.
#pragma once
#include <array>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "base/diagnostic.h"

namespace fusescope {

struct Target {
  std::string name;    ///< What code is compiled for: `sm_90a`.
  int capability = 0;  ///< 90
  /// The card's own capability, if NVRTC does not know it. Its driver then compiles the PTX of `name`.
  int unlisted_capability = 0;
  bool is_typical = true;  ///< The figures below are the table's, and no particular card's.
  std::string card;  ///< The card that `multiprocessors` describes: the present GPU, else a typical one.
  int multiprocessors = 0;
  int max_threads_per_block = 1024;
  int max_threads_per_multiprocessor = 0;
  int max_blocks_per_multiprocessor = 0;
  int registers_per_multiprocessor = 65536;
  int64_t max_shared_per_block = 0;  ///< Bytes, with the opt-in.
  int64_t shared_per_multiprocessor = 0;
  int max_cluster_blocks = 1;
  int64_t max_local_per_thread = 512 * 1024;
  /// Indexed by `index_of(Parallel)`.
  std::array<int64_t, 6> max_launch = {2147483647, 65535, 65535, 1024, 1024, 64};

  /// The estimate's constants, by name, where `fusescope calibrate` has refitted them for this card.
  std::vector<std::pair<std::string, double>> calibration;

  [[nodiscard]] bool has_async_copies() const { return capability >= 80; }
  [[nodiscard]] bool has_tma() const { return capability >= 90; }
  /// By its own name, or by that of the unlisted architecture that it stands for.
  [[nodiscard]] bool is_called(std::string_view arch) const;
  /// Whether this card can load what was compiled for `code`.
  [[nodiscard]] bool runs(const Target& code) const;
  bool operator==(const Target&) const = default;
};

/// One for each architecture that NVRTC knows, oldest first, and sm_90a.
std::span<const Target> known_targets();
/// Reads `sm_89` or `sm_100f`. Figures may follow that describe a card, which may then be newer than the
/// table: `sm_89,multiprocessors=58,shared=101376,threads=1536,cluster=1`.
Result<Target> find_target(std::string_view text);
/// The best that a card of this capability runs, with typical figures. It must be no older than the table.
Target target_for_capability(int capability);
/// `chosen` with the figures of `card`, if it has only typical ones and that card runs it.
Target fitted_to_card(const Target& chosen, const Target& card);
/// sm_90a
const Target& default_target();

/// How many blocks one multiprocessor holds at once.
int blocks_per_multiprocessor(const Target& target, int64_t threads, int registers_per_thread,
                              int64_t shared_bytes);
/// The share of a multiprocessor's threads that so many blocks take, in whole warps.
double occupancy_of(const Target& target, int64_t threads, int blocks);

}  // namespace fusescope
