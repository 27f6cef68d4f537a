// How many threads and blocks share a row of an inner reduction, and where the row is kept.
#pragma once
#include "autoschedule/kernel_group.h"
#include "autoschedule/traffic.h"

namespace fusescope::autoschedule {

inline constexpr int64_t fewest_row_threads = 128;
inline constexpr int64_t streaming_threads = 256;
inline constexpr int64_t vectors_in_flight = 4;
inline constexpr int64_t resident_threads = 1024;

struct RowShape {
  int64_t lanes = 1;
  Parallel vector_type = Parallel::Vectorize;
  int64_t threads = 1;  ///< For one row.
  int64_t blocks = 1;   ///< For one row.
  bool is_held = false;
  bool is_unrolled = false;  ///< A thread takes so few trips along the row that they need no loop.
  bool is_long = false;      ///< It is held in pieces, a block for each.
  int64_t in_flight = vectors_in_flight;
  int64_t persistent_blocks = 0;  ///< If not 0, this many blocks take the rows in turn,
  std::vector<AxisId> batch;      ///< for each place along these axes.

  [[nodiscard]] bool is_cluster() const { return is_long && blocks > 1; }
  [[nodiscard]] int64_t rows_in_block() const { return divide_up(fewest_row_threads, threads); }
};

/// The most tensors of the lead's size that are alive at once between two members.
int64_t held_count(const StepWriter& writer, const KernelGroup& group);

/// `held` is how many tensors must outlive a reduction; 0 if the row is walked only once.
RowShape row_shape(const StepWriter& writer, StageId lead, const Traffic& traffic, int64_t held);

void offer_other_shapes(StepWriter& writer, StageId lead, const Traffic& traffic, RowShape& shape);

/// Lets the blocks stay and take many rows, if they can then sum the group's columns too.
void plan_resident(StepWriter& writer, const KernelGroup& group, const Traffic& traffic, int64_t held,
                   RowShape& shape);

}  // namespace fusescope::autoschedule
