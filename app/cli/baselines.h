// The times that a fusion is expected to keep, in a file beside it: one for each card and set of sizes.
#pragma once
#include <optional>
#include <string>
#include <vector>

#include "fusion/fusion.h"

namespace fusescope::cli {

std::string baselines_path(const std::string& fusion_path);

/// Throws Failure for a file that cannot be read or written. A missing one is empty.
class Baselines {
 public:
  explicit Baselines(const std::string& fusion_path);

  [[nodiscard]] std::optional<double> find(const std::string& card, const SizeValues& sizes) const;
  /// Writes the file, with all else in it as it was.
  void record(const std::string& card, const SizeValues& sizes, double time_us);

 private:
  struct Entry {
    std::string card;
    SizeValues sizes;
    double time_us = 0;
  };

  void read();

  std::string path_;
  std::string text_;  ///< Of the file; empty if there is none.
  std::vector<Entry> entries_;
};

}  // namespace fusescope::cli
