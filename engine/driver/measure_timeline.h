// Runs an instrumented copy of one kernel on the GPU, for the times of one block's waits.
#pragma once
#include "analysis/timeline/timeline.h"
#include "driver/run.h"

namespace fusescope {

/// Of `options` it takes the inputs, the seed, the time limit and the progress. Values are not checked. Fails
/// as a GPU run does.
Result<timeline::Timeline> measure_timeline(const Compilation& compilation,
                                            const timeline::TimelineOptions& which, const RunOptions& options,
                                            RunSession& session);

}  // namespace fusescope
