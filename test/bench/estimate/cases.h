// The schedules on which the estimate is fitted and judged, with their measured times.
#pragma once
#include <functional>
#include <string>
#include <vector>

#include "lower/lower.h"

namespace fusescope::bench {

struct MeasuredKernel {
  double time_us = 0;
  int registers = 0;
  int stack_bytes = 0;
  int spill_store_bytes = 0;
  int spill_load_bytes = 0;
};

struct Case {
  std::string workload;  ///< A file of test/workloads, or with a `/` any path, without `.json`.
  SizeValues sizes;
  std::vector<std::string> steps;
  double time_us = 0;  ///< 0 until it is measured, and -1 if it failed.
  std::vector<MeasuredKernel> kernels;
  std::string choice;  ///< Of Auto's, where it is not the usual one.
  std::string card = "H100";
};

/// A file has one case a line.
std::vector<Case> read_cases(const std::string& path);
void write_cases(const std::string& path, const std::vector<Case>& cases);

Result<Fusion> sized_workload(const std::string& workload, const SizeValues& sizes);
Result<Lowered> lowered_case(const Case& one);

/// Good and bad schedules of every workload: `schedules` at each of `sizings` random sizes, which are
/// none of those in `taken`.
std::vector<Case> varied_cases(uint64_t seed, int sizings, int schedules, const std::vector<Case>& taken);
/// The same for the matmuls, at larger sizes, and all on tensor cores: `mma` and `wgmma` in turn.
std::vector<Case> tensor_core_cases(uint64_t seed, int sizings, int schedules,
                                    const std::vector<Case>& taken);
/// Auto's usual schedule of the fusion, and up to `most` that differ from it in one choice.
std::vector<Case> offered_cases(const std::string& workload, size_t most);
/// Times those that have no time on this machine's GPU, as `run` would, and calls `save` now and then. Values
/// are not checked. False if a fault left the GPU of no more use to this process.
bool measure(std::vector<Case>& cases, const std::function<void()>& save);

}  // namespace fusescope::bench
