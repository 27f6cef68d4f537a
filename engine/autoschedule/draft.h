// One way through Auto, with given choices.
#pragma once
#include "autoschedule/step_writer.h"

namespace fusescope::autoschedule {

/// A schedule that can be launched.
struct Draft {
  AutoSchedule written;
  Lowered lowered;
};

/// Where a kernel cannot be launched, that one alone takes its next recipe. With `is_plain`, each has a
/// thread for each result.
Result<Draft> write_draft(const Schedule& begun, const Target& target, const AutoOptions& options,
                          const Choices& choices, bool is_plain = false);

Lowered lowered_so_far(const StepWriter& writer, const AutoOptions& options);

/// Takes the steps that problems offer, as long as each removes one.
void fix_problems(StepWriter& writer, Lowered& lowered, const AutoOptions& options);

}  // namespace fusescope::autoschedule
