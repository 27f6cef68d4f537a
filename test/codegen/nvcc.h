// Building with nvcc, on machines that have it.
#pragma once
#include <gtest/gtest.h>
#include <unistd.h>

#include <atomic>

#include "base/process.h"
#include "base/text.h"

namespace fusescope::sketch {

inline bool has_nvcc() { return output_of({"nvcc", "--version"}, "").has_value(); }

/// Builds `source`, with warnings as errors, into a temporary file that the caller removes.
inline Result<std::string> build_with_nvcc(std::string_view source, const std::vector<std::string>& options) {
  static std::atomic<int> builds = 0;
  std::string path = cat(testing::TempDir(), "fusescope_export_", getpid(), '_', builds++);
  std::vector<std::string> command = {"nvcc", "-Werror", "all-warnings", "-o", path, "-x", "cu", "-"};
  command.insert(command.end(), options.begin(), options.end());
  return output_of(command, source).transform([&](const std::string&) { return path; });
}

}  // namespace fusescope::sketch
