// The kinds of kernel that the automatic scheduler knows, a file for each.
#pragma once
#include "autoschedule/kernel_group.h"
#include "autoschedule/traffic.h"

namespace fusescope::autoschedule {

/// Each schedules `lead`, with those of the `open` stages that fit its kernel, and returns all that it did.
/// That need not include `lead`, if it was left as the second stage of a reduction.
using Recipe = std::vector<StageId> (*)(StepWriter& writer, StageId lead, const Table<StageId, bool>& open);

std::vector<StageId> schedule_pointwise(StepWriter& writer, StageId lead, const Table<StageId, bool>& open);
/// Scatters and writes to slices.
std::vector<StageId> schedule_update(StepWriter& writer, StageId lead, const Table<StageId, bool>& open);
/// Returns nothing unless a large operand runs across the result's rows.
std::vector<StageId> schedule_transpose(StepWriter& writer, StageId lead, const Table<StageId, bool>& open);
/// The large operands of an elementwise stage that do.
std::vector<Stream> transposed_streams(const StepWriter& writer, StageId stage, const Traffic& traffic);
/// The open stages that need no loops of their own, as those with such operands or with a wide window do.
std::function<bool(StageId)> may_join(const StepWriter& writer, const Table<StageId, bool>& open);
/// Reductions along the axis that is innermost in memory, with all that uses the same rows.
std::vector<StageId> schedule_rows(StepWriter& writer, StageId lead, const Table<StageId, bool>& open);
/// Reductions that keep the innermost axis.
std::vector<StageId> schedule_columns(StepWriter& writer, StageId lead, const Table<StageId, bool>& open);
/// Rows whose terms lie in short runs between those of other rows. It reduces them as columns first.
std::vector<StageId> schedule_interleaved_rows(StepWriter& writer, StageId lead,
                                               const Table<StageId, bool>& open);
bool has_short_runs(const StepWriter& writer, StageId stage, const Traffic& traffic);
/// Returns nothing unless it takes stages that the two above cannot: behind a reshape, or after columns.
std::vector<StageId> schedule_blockwise(StepWriter& writer, StageId lead, const Table<StageId, bool>& open);
/// Convolutions and pooling, whose neighbouring results share most of their operands.
std::vector<StageId> schedule_stencil(StepWriter& writer, StageId lead, const Table<StageId, bool>& open);
/// The gradients of their weights.
std::vector<StageId> schedule_window_sums(StepWriter& writer, StageId lead, const Table<StageId, bool>& open);
bool has_wide_window(const StepWriter& writer, StageId stage);
/// Scans along any axis, with the elementwise work and the other such scans around them.
std::vector<StageId> schedule_scan(StepWriter& writer, StageId lead, const Table<StageId, bool>& open);
/// Whether it is a matmul that is wide enough for tiles. It then takes the first of these that fits.
bool is_tiled_matmul(const StepWriter& writer, StageId stage);
/// A large batch of tiny ones, with a thread for each piece of a row.
std::vector<StageId> schedule_small_matmuls(StepWriter& writer, StageId lead,
                                            const Table<StageId, bool>& open);
/// A few rows by a large matrix, which may be quantized.
std::vector<StageId> schedule_skinny_matmul(StepWriter& writer, StageId lead,
                                            const Table<StageId, bool>& open);
/// wgmma, on tiles that TMA loads.
std::vector<StageId> schedule_hopper_matmul(StepWriter& writer, StageId lead,
                                            const Table<StageId, bool>& open);
/// The same for two whose results meet elementwise, and for one whose rows are reduced.
std::vector<StageId> schedule_hopper_pair(StepWriter& writer, StageId lead, const Table<StageId, bool>& open);
std::vector<StageId> schedule_hopper_rows(StepWriter& writer, StageId lead, const Table<StageId, bool>& open);
/// mma.sync, on tiles that threads copy.
std::vector<StageId> schedule_warp_matmul(StepWriter& writer, StageId lead, const Table<StageId, bool>& open);
/// No tensor cores: each thread sums a small tile.
std::vector<StageId> schedule_thread_matmul(StepWriter& writer, StageId lead,
                                            const Table<StageId, bool>& open);
/// A matmul with the reductions and matmuls that follow it, in one pass along N: by wgmma, or by mma.sync.
std::vector<StageId> schedule_hopper_chain(StepWriter& writer, StageId lead,
                                           const Table<StageId, bool>& open);
std::vector<StageId> schedule_warp_chain(StepWriter& writer, StageId lead, const Table<StageId, bool>& open);

/// Keeps the loops that the user gave `lead`, adds what they lack, and passes them on.
std::vector<StageId> schedule_like_user(StepWriter& writer, StageId lead, const Table<StageId, bool>& open);
/// A thread for each result, which suits any stage.
std::vector<StageId> schedule_plainly(StepWriter& writer, StageId lead, const Table<StageId, bool>& open);

/// Whether a reduction can still leave some of its terms to a first stage.
bool can_be_factored(const StepWriter& writer, StageId stage);
/// Makes the reduced axes of `stage` one, and leaves all but `parts` terms to a first stage, which it
/// returns.
StageId split_reduction(StepWriter& writer, StageId stage, std::span<const AxisId> reduced, int64_t parts);

/// All but the outermost, whose size seldom enters an index.
inline std::span<const AxisId> inner_axes(std::span<const AxisId> axes) {
  return axes.subspan(axes.empty() ? 0 : 1);
}

inline constexpr std::string_view registers_to_spend =
    "The compiler may then spend registers on loading early.";

}  // namespace fusescope::autoschedule
