// The folder that the PyTorch backend records: fusion files, and an index with their calls and times.
#pragma once
#include <optional>

#include "driver/run.h"

namespace fusescope {

inline constexpr std::string_view recording_index = "recording.json";

struct Recording {
  struct Entry {
    std::string path;
    int64_t calls = 0;
    std::vector<double> times_us;       ///< Of each kernel in one call. Empty if no GPU ran them.
    std::vector<std::string> schedule;  ///< The steps that ran.
  };
  std::string card;  ///< Empty if there was none.
  std::string arch;
  std::vector<Entry> fusions;
};

Result<Recording> load_recording(const std::string& folder);

/// Where in the model a tensor comes from.
struct ModelOrigin {
  std::string module;
  std::string source;  ///< `FILE:LINE`

  /// `layers.0.mlp at model.py:14`
  [[nodiscard]] std::string text() const { return module.empty() ? source : module + " at " + source; }
};
/// By the tensor's name.
using ModelOrigins = std::map<std::string, ModelOrigin>;

struct RankedKernel {
  std::string path;
  size_t kernel = 0;  ///< Counted from 0.
  std::string name;
  int64_t calls = 0;  ///< With those of equal kernels in other files.
  double time_us = 0;
  bool is_measured = false;  ///< Otherwise estimated: there was no GPU, or the steps have changed since.
  double floor_us = 0;
  std::string result;  ///< The last tensor that it stores.
  ModelOrigin origin;  ///< Of the last that has one.

  [[nodiscard]] double total_us() const { return time_us * static_cast<double>(calls); }
  /// What all its calls would save at the floor.
  [[nodiscard]] double gain_us() const {
    return std::max(time_us - floor_us, 0.0) * static_cast<double>(calls);
  }
};

struct KernelRanking {
  std::vector<RankedKernel> kernels;            ///< The largest gain first.
  std::vector<Diagnostic> notes;                ///< For each file that is left out, why.
  std::map<std::string, ModelOrigins> origins;  ///< By the path of the file.
};

KernelRanking rank_kernels(const Recording& recording, const Target& target, RunSession& session,
                           const Progress& progress = {});

struct TuningShare {
  std::string path;
  double seconds = 0;
};

/// Divides `seconds` among the files by their time, and leaves out those that would get too little to try a
/// change. Shards, counted from 0, get different files and `seconds` each. The division rests on nothing that
/// tuning changes, so shards may start at any time.
Result<std::vector<TuningShare>> share_budget(const Recording& recording, double seconds, int shard,
                                              int shards);

}  // namespace fusescope
