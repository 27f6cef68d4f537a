// Reductions across the blocks of a cluster, which read each other's shared memory.
#pragma once
#include "lower/emit/reducer.h"

namespace fusescope::lowering {

Dimensions cluster_dimensions(const ir::Kernel& kernel);
/// The rank in the cluster of block `other` among those that differ from this one only along `along`.
Expr rank_of(const Lowering& lowering, int kernel, Dimensions along, Expr other);

/// Makes a cluster of the blocks that the kernel's `cluster` stages reduce across, or says why it cannot.
void plan_cluster(Lowering& lowering, int kernel);

/// As `reduce_across_threads`, which must come first, for the blocks along `along`.
void reduce_across_cluster(Code& code, int kernel, Dimensions along, std::span<const Reducer> reducers,
                           std::span<const ir::Element> state, const Expr& count);

/// The step that leaves this stage's reduction to global memory.
Fix leave_cluster(const Lowering& lowering, StageId stage);

}  // namespace fusescope::lowering
