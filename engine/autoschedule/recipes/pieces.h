// The pieces of a `cat` or a rotation mostly read the same elements, so one thread takes a place in each.
#pragma once
#include "autoschedule/step_writer.h"

namespace fusescope::autoschedule {

/// If the stage's reads divide `axis` into a few equal pieces, this splits it so that `axis` is one piece,
/// and returns the loop over them.
AxisId split_in_pieces(StepWriter& writer, StageId stage, AxisId& axis);

inline constexpr std::string_view pieces_are_known = "Each piece then has code of its own, with no test.";

}  // namespace fusescope::autoschedule
