#pragma once
#include "analysis/cost/estimate.h"
#include "driver/run.h"

namespace fusescope {

inline RegisterUse register_use(const KernelResources& used) {
  return {used.registers, used.spill_store_bytes + used.spill_load_bytes};
}

/// `estimate_time`, with the registers and spills that ptxas reports.
Result<TimeEstimate> compiled_estimate(const ir::Program& program, const SizeValues& sizes,
                                       const Target& target, RunSession& session,
                                       const Progress& progress = {});

struct EstimatedProgram {
  RunReport report;                      ///< As of `describe_program`.
  std::optional<TimeEstimate> estimate;  ///< None unless the report is `ok`.
};

/// The same for one who waits. NVRTC's time grows faster than a kernel does, so it gets `compile_seconds`
/// in all. The kernels that are not done by then have no resources and guessed registers, and a Note says so.
Result<EstimatedProgram> estimate_in_time(const Compilation& compilation, double compile_seconds,
                                          RunSession& session, const Progress& progress = {});

}  // namespace fusescope
