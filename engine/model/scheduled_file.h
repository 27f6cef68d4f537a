// The schedule of a fusion file.
#pragma once
#include "autoschedule/auto_schedule.h"
#include "formats/fusion_file.h"

namespace fusescope {

/// Fails at the first step that is refused.
Result<Schedule> schedule_of(const FusionFile& file);
/// Auto's, whose steps replace the file's.
Result<Schedule> schedule_anew(FusionFile& file, const Target& target, const AutoOptions& options = {});
/// The file's, without each step `specialize` that its kernels can be launched without, so that they serve
/// other sizes too. The file loses those steps.
Result<Schedule> free_sizes(FusionFile& file, const Target& target, LoweringCache& cache);

}  // namespace fusescope
