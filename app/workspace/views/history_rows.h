// The history tree as it is shown, and what is known of each node.
#pragma once
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "algebra/expr.h"
#include "base/diagnostic.h"
#include "check/coverage.h"
#include "viz/figures.h"

namespace fusescope {

struct TimeEstimate;

/// Stays the same through edits, saving and opening. The start, which has no step, is 0.
using NodeId = Id<struct NodeTag>;

enum class Verdict : uint8_t {
  Pending,
  Right,
  Wrong,      ///< A run failed its check, or we failed.
  Problem,    ///< It cannot be launched yet.
  Unchecked,  ///< It could not be run here, or its run shows too little.
  Broken,     ///< The user has switched off a barrier or predicate. Shown in place of the node's own verdict.
};

/// Of the kernel that uses most, where there are several.
struct Resources {
  int kernels = 0;
  int64_t threads = 0;  ///< A block.
  int registers = 0;
  int spill_bytes = 0;
  int64_t shared_bytes = 0;
  double occupancy = 0;  ///< 0 to 1: resident warps over a multiprocessor's most; the lowest.
};

struct KernelFacts {
  std::string name;
  std::string launch;  ///< "grid 16384, block 512"
  Resources resources;
};

/// Worked out in the background, and never saved.
struct NodeFacts {
  Verdict verdict = Verdict::Pending;
  std::string summary;                  ///< "right in the simulator at reduced sizes (M 8, N 4096)"
  std::vector<Diagnostic> diagnostics;  ///< Why it failed, if it did.
  std::optional<Resources> resources;
  std::vector<KernelFacts> kernels;
  std::shared_ptr<const TimeEstimate> estimate;  ///< At the fusion's own sizes. Null without kernels.
  std::shared_ptr<const Coverage> coverage;      ///< Null unless it was simulated to its end.
};

struct KernelTime {
  std::string name;
  double median_us = 0;

  bool operator==(const KernelTime&) const = default;
};

/// Measured on a GPU, and saved with its node.
struct Timing {
  double median_us = 0;
  double min_us = 0;
  double max_us = 0;
  double spread_us = 0;  ///< The interquartile range.
  int samples = 0;
  std::vector<KernelTime> kernels;
  std::string card;
  SizeValues sizes;      ///< At which it was measured.
  bool reduced = false;  ///< In older files: the fusion's own sizes would have passed the time limit.
  int64_t bytes = 0;     ///< Of the inputs and outputs, at those sizes.
  std::string subject;   ///< A digest of the ops and steps that were timed.
  std::string data;      ///< The inputs that were loaded, with their files; empty if all were generated.
  // The card's nominal limits; 0 if not known.
  double peak_bytes_per_second = 0;
  double peak_flops = 0;

  [[nodiscard]] double bytes_per_second() const {
    return median_us > 0 ? 1e6 * double(bytes) / median_us : 0;
  }
  bool operator==(const Timing&) const = default;
};

/// A scale of how far a timing speaks for its node as that is today. Of several, the highest counts.
enum class Staleness : uint8_t {
  Current = 0,     ///< Also when there is no GPU today to compare its card with.
  OtherCard = 1,   ///< Than today's GPU.
  Reduced = 2,     ///< Taken at smaller sizes, to stay within the time limit.
  OtherSizes = 3,  ///< The sizes were changed since.
  OtherData = 4,   ///< Other inputs are loaded now.
  Edited = 5,      ///< The ops or steps were changed since.
};

struct HistoryRow {
  NodeId id;
  NodeId parent;     ///< None for the start.
  int depth = 0;     ///< How many steps lead to it, its own included.
  int indent = 0;    ///< A node's last child keeps its indent; earlier ones are branches, one further in.
  std::string step;  ///< Empty for the start.
  std::string name;
  std::string note;
  std::shared_ptr<const std::string> cuda;  ///< Not null in a hand edit.
  bool on_path = false;                     ///< It is the current node, or leads to it.
  bool ahead = false;                       ///< Redo reaches it.
  bool has_factor = false;                  ///< Its step has a number that can be swept.
  /// Why its step no longer applies. The steps after it are replayed without it.
  std::shared_ptr<const Diagnostic> refusal;
  std::shared_ptr<const NodeFacts> facts;  ///< Never null.
  std::shared_ptr<const Timing> timing;    ///< Null if never timed.
  /// Empty if the timing is of today's card, sizes, ops and steps; otherwise how it differs.
  std::string timing_caveat;
  Staleness staleness = Staleness::Current;

  /// It has a timing of this very kernel at these very sizes, on whichever card.
  [[nodiscard]] bool is_timed_in_full() const { return timing && staleness <= Staleness::OtherCard; }
  [[nodiscard]] bool timing_is_outdated() const { return timing && staleness >= Staleness::OtherSizes; }
};

/// "Estimated for the H100, not measured: ≈92 µs, bound by …"
std::string estimate_text(const TimeEstimate& estimate);
/// A `Timing::data` in words.
inline std::string data_text(const std::string& data) { return data.empty() ? "generated inputs" : data; }
/// "M 16384, N 4096"
std::string sizes_text(const SizeValues& sizes);

}  // namespace fusescope
