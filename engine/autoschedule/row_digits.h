// Follows a reduction's rows through reshapes, slices and transposes.
//
// A group norm reduces [16, 32, 10, 4096] to the rows [16, 32]. In its result, [16, 320, 64, 64], the same
// row is axis 0 and then axis 1 divided by 10: the digits {0, 1, 16} and {1, 10, 32}.
#pragma once
#include <optional>

#include "autoschedule/step_writer.h"
#include "schedule/reads.h"

namespace fusescope::autoschedule {

/// `index[position] / step % count`, where the index is of a stage's roots or of a tensor's axes.
struct RowDigit {
  size_t position = 0;
  int64_t step = 1;
  int64_t count = 1;

  bool operator==(const RowDigit&) const = default;
};
/// The most significant first. Neighbours that could be one digit are.
using RowDigits = std::vector<RowDigit>;

// These are found by probing at the present sizes, so they only propose: inlining proves them.

/// The reader's digits, from those of the tensor that it reads.
std::optional<RowDigits> digits_of_reader(const StepWriter& writer, StageId reader, const Read& read,
                                          const RowDigits& of_tensor);
std::optional<RowDigits> digits_of_operand(const StepWriter& writer, StageId reader, const Read& read,
                                           const RowDigits& of_reader);

/// Between a stage's roots and the axes of its results. None for a digit of a reduced root.
std::optional<RowDigits> digits_of_result(const Domain& domain, RowDigits of_roots);
std::optional<RowDigits> digits_of_roots(const Domain& domain, RowDigits of_result);

/// Splits the stage's roots until each digit is a loop, and merges those.
AxisId make_row_loop(StepWriter& writer, StageId stage, const RowDigits& digits);

}  // namespace fusescope::autoschedule
