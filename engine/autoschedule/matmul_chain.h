// A matmul whose result need never be stored: what follows reduces its rows, or multiplies it again.
#pragma once

#include <optional>

#include "autoschedule/step_writer.h"

namespace fusescope::autoschedule {

/// Each list has producers first, folded stages too.
struct MatmulChain {
  std::vector<StageId> firsts;      ///< Matmuls of one shape, whose results meet elementwise.
  std::vector<StageId> tiles;       ///< Elementwise, with that shape or a view of it that is to be folded.
  std::vector<StageId> reductions;  ///< Of those, along N.
  std::vector<StageId> seconds;     ///< Matmuls that take one as A.
  std::vector<StageId> rows;        ///< Elementwise, after the reductions.
  std::vector<StageId> results;  ///< Elementwise, after the seconds, and views that leave their rows whole.
  bool is_closed = true;         ///< Nothing else needs a first or a tile.

  [[nodiscard]] std::vector<StageId> all() const;
};

/// A matrix instruction's terms, and the step in which tiles are padded.
inline constexpr int64_t instruction_side = 16;
/// Registers hold so many columns of a matmul's result.
inline constexpr int64_t widest_result = 256;

/// For a reshape that only merges pairs of axes: the length of the inner one in each of its own axes, or 1.
std::optional<std::vector<int64_t>> merged_lengths(const Schedule& schedule, StageId reshape);

/// None unless the stage is a matmul for tensor cores that a reduction or a narrow matmul follows.
std::optional<MatmulChain> chain_from(const StepWriter& writer, StageId first);

/// Whether a tile needs a reduction's finished result, and so a second pass along N.
bool needs_finished_rows(const Schedule& schedule, const MatmulChain& chain);

/// Whether a block can keep its rows of A while it walks along N.
bool walks_along_rows(const StepWriter& writer, const MatmulChain& chain);

/// Takes the steps that change numerics, so that one pass along N will do.
void relax_chain(StepWriter& writer, StageId first);

}  // namespace fusescope::autoschedule
