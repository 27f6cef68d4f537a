// The changes that only Auto can make: other cuts, recipes and knobs, with all the steps that follow from
// them.
#pragma once
#include "tune/variations.h"

namespace fusescope {

/// None unless these are the steps that Auto writes, with or without `exact`.
std::optional<Lineage> lineage_of(const Schedule& start, std::span<const NotedStep> steps,
                                  const Target& target, const AutoOptions& options);

/// One for each alternative at each of its decisions. For other steps it is Auto's exact schedule.
std::vector<Variation> restructurings_of(const std::optional<Lineage>& lineage);

/// Writes the steps, and fills in the decisions. With no choices, Auto makes its own.
Result<NotedSteps> write_lineage(Lineage& lineage, const Schedule& start, const Target& target,
                                 AutoOptions options);

}  // namespace fusescope
