// A copy of a kernel in which one thread of each role of one block notes the clock around each of its waits.
//
// The stamps go into the CUDA's text, and not into the IR: the simulator has no clock, and the rest of the
// code then stays as it is, line for line.
#pragma once
#include <map>

#include "analysis/timeline/trace.h"
#include "codegen/print.h"

namespace fusescope::timeline {

/// Four words, as the kernel stores them. Clocks are the low 32 bits of the multiprocessor's cycles.
struct StampRecord {
  uint32_t site = 0;  ///< Of a wait: its number in `sites_of`. Of a block: its nanoseconds at the start.
  uint32_t before = 0;
  uint32_t after = 0;
  uint32_t check = 0;  ///< Of a wait: 0 once it is written. Of a block: its nanoseconds at the end.
};

struct StampedProgram {
  ir::Program program;  ///< The kernel has one more parameter,
  ir::BufferId records;
  CudaSource source;
  std::string text;  ///< and this text fills it.

  [[nodiscard]] size_t record_count() const { return program.buffers[records].size.constant() / 4; }
};

StampedProgram stamp_kernel(const Traced& traced, int64_t block, const Target& target);

/// The kernel's waits, numbered from 1. The start and the end of a role have the number 0.
std::map<const ir::Statement*, uint32_t> sites_of(const ir::Kernel& kernel);

struct Interval {
  double begin = 0;
  double end = 0;
};

struct Stamps {
  struct Wait {
    uint32_t site = 0;
    Interval time;  ///< In µs from the block's start.
  };
  std::vector<std::vector<Wait>> roles;
  double cycles_per_us = 0;
  double blocks_us =
      0;  ///< From the start of the first block to the end of the last, among a sample of them.
};

/// `records` are as the kernel left them, in memory that started with every bit set.
Result<Stamps> read_stamps(const Traced& traced, std::span<const StampRecord> records);

}  // namespace fusescope::timeline
