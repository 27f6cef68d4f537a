// Tune's results, kept by the structure, sizes and card of the kernels of Auto that they replace.
#pragma once
#include "tune/tune.h"

namespace fusescope {

/// The user's own. Empty if there is none, and nothing is then kept.
std::string tuned_folder();

/// Keeps, in `folder`, each part of the winner that differs from Auto's schedule. Returns how many there are.
/// Nothing is kept unless Auto's schedule was timed too.
Result<int> remember(const std::string& folder, const std::shared_ptr<const Fusion>& fusion,
                     const Target& target, const TuneReport& report);

/// Auto's schedule, with each remembered part in place of the kernels that it beat. A part is taken only if
/// its steps give the very kernels that were timed. A file that cannot be read gives a Note.
AutoSchedule with_remembered(const std::string& folder, AutoSchedule written, const Target& target,
                             const AutoOptions& options, std::vector<Diagnostic>& notes);

}  // namespace fusescope
