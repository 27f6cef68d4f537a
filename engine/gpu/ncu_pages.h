// What Nsight Compute prints as CSV: the raw page has each launch's counters, the source page its
// instructions.
#pragma once
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/diagnostic.h"

namespace fusescope {

/// What was seen at one instruction, or at several.
struct InstructionCounts {
  std::map<std::string, int64_t, std::less<>> stalls;  ///< Samples of warps, by their state in plain words.
  int64_t executed = 0;                                ///< By warps.
  int64_t excess_sectors = 0;
  int64_t bank_conflicts = 0;

  [[nodiscard]] int64_t samples() const;
  /// The commonest first.
  [[nodiscard]] std::vector<std::pair<std::string, int64_t>> ranked_stalls() const;
  InstructionCounts& operator+=(const InstructionCounts& other);
};

struct CounterSpec {
  enum class Unit : uint8_t { Microseconds, Percent, Bytes };
  std::string_view key;  ///< In JSON.
  std::string_view label;
  std::string_view metric;  ///< Nsight Compute's name.
  Unit unit = Unit::Percent;
  std::string_view other_metric;  ///< Its name on some chips, such as GB202.
};

std::span<const CounterSpec> profiled_counters();

struct Counter {
  const CounterSpec* spec = nullptr;
  double value = 0;
};

struct KernelProfile {
  std::string name;
  std::vector<Counter> counters;                      ///< Those that the card has.
  std::map<int64_t, InstructionCounts> instructions;  ///< By the offset in the kernel's code.
  int64_t samples = 0;

  [[nodiscard]] InstructionCounts total() const;
};

/// In launch order. Unavailable (`profile-unreadable`) if a page is not what Nsight Compute prints.
Result<std::vector<KernelProfile>> parse_ncu_pages(std::string_view raw_page, std::string_view source_page);

}  // namespace fusescope
