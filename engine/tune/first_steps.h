// The large steps that an unfinished schedule lacks, which are no small change of one that it has.
#pragma once
#include "tune/variations.h"

namespace fusescope {

/// Blocks, threads and vectors for the loops that have none, folding, inlining, and all that Auto would add.
std::vector<Variation> first_steps(const Schedule& schedule, const Target& target,
                                   const AutoOptions& options);

}  // namespace fusescope
