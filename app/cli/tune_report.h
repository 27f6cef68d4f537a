// What Tune found: for people, for scripts, and as the fusion file that it writes.
#pragma once
#include <optional>
#include <span>

#include "formats/fusion_file.h"
#include "tune/tune.h"

namespace fusescope::cli {

/// `91.20 us, 1.018 times as fast`
std::string gain_text(const TuneReport& report, const Tuned& tuned);
std::string report_text(const TuneReport& report);
/// `report` is null if there was a failure before it.
std::string report_json(const TuneReport* report, std::span<const Diagnostic> diagnostics);

/// With the winner's steps, and its time under the key `tuning`.
FusionFile tuned_file(FusionFile file, const TuneReport& report);

struct RecordedTime {
  std::string card;
  double time_us = 0;
};
/// What `tuned_file` measured, if the fusion and the steps are still those.
std::optional<RecordedTime> recorded_time(const FusionFile& file);

}  // namespace fusescope::cli
