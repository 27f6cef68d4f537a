// From a kernel's work to its time. fit.h finds the constants.
#pragma once
#include <algorithm>
#include <map>

#include "analysis/cost/work.h"

namespace fusescope::estimate {

/// The fitted constants. Each has a name here and in `bench_estimate fit`, a value, and its meaning.
// clang-format off
#define FUSESCOPE_ESTIMATE_CONSTANTS(X)                                                                      \
  X(launch_us, 1.52)                /* A kernel in a graph that does nothing. */                             \
  X(block_cycles, 136)              /* Between the starts of two blocks on a multiprocessor. */              \
  X(read_cost, 1.09)                /* Of a byte, against the card's nominal bandwidth. */                   \
  X(write_cost, 0.819)                                                                                       \
  X(scatter_cost, 0.179)            /* Added to those where a block takes one sector of each line. */        \
  X(partial_cost, 9.87)             /* Added for a sector that leaves L2 before it is whole. */              \
  X(l1_share, 1.46)                 /* Of its size, that is of use. */                                       \
  X(l2_share, 1.12)                                                                                          \
  X(cache_sharpness, 2.5)           /* How suddenly hits end as the data outgrows a cache. */                \
  X(l2_read_cycles, 0.0687)         /* A sector, from one multiprocessor's share of L2. */                   \
  X(l2_line_cycles, 1.68)                                                                                    \
  X(l2_write_cycles, 1.67)                                                                                   \
  X(l2_partial_cycles, 0.937)       /* Added for a sector that is written in part. */                        \
  X(join_share, 1)                  /* Of the stores that could join one just before on the way to L2. */    \
  X(join_depth, 3.99)               /* The most that become one. */                                          \
  X(join_lines, 4.45)               /* A request of this many lines halves that. */                          \
  X(l2_spill_cycles, 0.394)         /* A spilled byte of each of a warp's threads. */                        \
  X(port_cycles, 0.384)             /* A sector into or out of one multiprocessor. */                        \
  X(l1_line_cycles, 0.964)                                                                                   \
  X(l1_request_cycles, 0.193)                                                                                \
  X(wavefront_cycles, 1.03)                                                                                  \
  X(warp_instructions, 15.2)        /* What every warp does to start and end. */                             \
  X(arithmetic_instructions, 0.735)                                                                          \
  X(fused_instructions, 0.702)                                                                               \
  X(widening_instructions, 0.757)                                                                            \
  X(special_instructions, 0.689)    /* Added for one of the special-function unit. */                        \
  X(predicate_instructions, 1.04)                                                                            \
  X(indexing_instructions, 0.135)                                                                            \
  X(division_instructions, 23)                                                                               \
  X(branch_instructions, 13.9)                                                                               \
  X(access_instructions, 1.15)                                                                               \
  X(mma_cost, 1)                    /* Of an operation, against the card's published rate. */                \
  X(wgmma_cost, 1.13)                                                                                        \
  X(instruction_cycles, 2.93)       /* For a warp that runs alone, as are the rest. */                       \
  X(chain_cycles, 3.4)              /* Added for one that waits for the last. */                             \
  X(carry_cycles, 1.52)                                                                                      \
  X(spill_repeats, 1)               /* The power of a loop's trips with which its spills are repeated. */    \
  X(lone_block_cost, 0.296)         /* Of all those, for a block with barriers that no other runs beside. */ \
  X(l1_wait_cycles, 19.4)                                                                                    \
  X(l2_wait_cycles, 111)            /* Added to the last, as is the next to this. */                         \
  X(memory_wait_cycles, 509)                                                                                 \
  X(branch_waits, 0.716)            /* The share of branches that loads do not move past. */                 \
  X(line_wait_cycles, 0.73)                                                                                  \
  X(shuffle_cycles, 41.1)                                                                                    \
  X(barrier_cycles, 34)                                                                                      \
  X(cluster_cycles, 1180)                                                                                    \
  X(arrival_cycles, 1850)                                                                                    \
  X(turnover_cycles, 169)           /* From a block's end to the next one's start. */                        \
  X(unit_sharpness, 3.31)           /* How well the units overlap: the power of the norm of their times. */  \
  X(latency_sharpness, 1.58)        /* The same for waiting and working. */
// clang-format on

struct Constants {
  // NOLINTNEXTLINE(bugprone-macro-parentheses): the name is declared here.
#define FUSESCOPE_DECLARE_CONSTANT(name, value) double name = value;
  FUSESCOPE_ESTIMATE_CONSTANTS(FUSESCOPE_DECLARE_CONSTANT)
#undef FUSESCOPE_DECLARE_CONSTANT
};

struct NamedConstant {
  std::string_view name;
  double Constants::* member = nullptr;
};
std::span<const NamedConstant> named_constants();

/// A target's card, by its data sheet. It points to the target.
struct Card {
  const Target* target = nullptr;
  double bytes_per_us = 0;
  double cycles_per_us = 0;
  double l2_bytes = 0;
  double f32_operations_per_us = 0;
  std::array<double, 4> tensor_operations_per_us = {};  ///< By `width_class`.
  Constants constants;                                  ///< With the target's calibration.
};
Card card_of(const Target& target);

/// What the model works out on the way, for explaining it.
struct Prediction {
  double time_us = 0;
  std::map<Bottleneck, double> limits_us;
  double memory_bytes = 0;
  double l2_sectors = 0;
  double l1_passes = 0;
  double instructions = 0;  ///< Of all warps.
  double waits = 0;         ///< Of one warp.
  double tensor_operations = 0;
  double arithmetic_floor_us = 0;
  double tensor_floor_us = 0;  ///< Those operations, spread evenly, at the published rate.

  [[nodiscard]] Bottleneck bottleneck() const {
    return std::ranges::max_element(limits_us, {}, [](const auto& limit) { return limit.second; })->first;
  }
};

Prediction predict(const KernelWork& work, const Card& card, const Constants& constants);

}  // namespace fusescope::estimate
