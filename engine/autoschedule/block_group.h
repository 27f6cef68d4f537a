// The stages that can share a kernel because a block's rows are all that it needs of each.
#pragma once
#include "autoschedule/row_digits.h"

namespace fusescope::autoschedule {

/// Unlike those of a `KernelGroup`, the members may have any shape within a row.
struct BlockGroup {
  std::map<StageId, RowDigits> members;
  /// What the members make, and what they read of which a row has a part of its own.
  std::map<TensorId, RowDigits> tensors;

  /// Producers first.
  [[nodiscard]] std::vector<StageId> in_order(const Schedule& schedule) const;
};

/// `rows` are kept roots of `lead`, outermost first. No member has more than `most_terms` in a row.
BlockGroup gather_block_group(const StepWriter& writer, StageId lead, std::span<const AxisId> rows,
                              const Table<StageId, bool>& open, int64_t most_terms);

/// The operands that are read more than once, and by members alone: inputs, or else views of them.
std::map<TensorId, RowDigits> operands_to_hold(const StepWriter& writer, const BlockGroup& group);

}  // namespace fusescope::autoschedule
