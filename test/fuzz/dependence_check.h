// Holds the dependence analysis, the placing of barriers and the simulator's race detector to each other.
#pragma once
#include "fuzz/case.h"

namespace fusescope::fuzz {

/// For a program that has run without a fault: no exact edge may be unordered, and taking out a necessary
/// barrier must make the simulator report a race. Counts how many kernels were analysed exactly.
std::optional<Diagnostic> check_dependences(const ir::Program& program,
                                            const std::shared_ptr<const Fusion>& fusion, const Bench& bench,
                                            Tally& tally);

}  // namespace fusescope::fuzz
