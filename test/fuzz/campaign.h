// A run of the fuzzer over many cases.
#pragma once
#include <string>
#include <vector>

#include "driver/run.h"

namespace fusescope::fuzz {

struct Campaign {
  uint64_t seed = 1;
  int64_t first = 0;
  int64_t cases = 1000;
  int jobs = 1;
  Device device = Device::Sim;
  std::vector<std::string> worker = local_worker_command();
  int64_t compile_every = 25;  ///< 0 for never.
  unsigned time_limit_seconds = 60;
  int most_shrunk = 10;
  bool require_coverage = false;
  bool dependences = false;
  bool sampled = false;
  bool only_matmuls = false;
  bool only_mutated = false;
  std::string failures_folder = "fuzz-failures";
  std::string unchecked_folder;  ///< Gets every case that is not checked, unless empty.
  std::string cases_folder;      ///< Gets every case, unless empty.
};

/// Both print a report and return the exit status.
int run_campaign(const Campaign& campaign);
/// Judges saved cases in every variant.
int replay(const Campaign& campaign, const std::vector<std::string>& paths);

}  // namespace fusescope::fuzz
