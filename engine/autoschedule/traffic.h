// How a stage's loops walk through memory, at the present sizes.
#pragma once
#include "autoschedule/step_writer.h"
#include "schedule/reads.h"

namespace fusescope::autoschedule {

struct Stream {
  TensorId tensor;
  bool writes = false;
  int element_bytes = 0;
  int64_t elements = 0;           ///< How many it touches, roughly.
  Table<AxisId, int64_t> stride;  ///< In elements, and never negative.
  bool is_plain = false;          ///< Each index is one of the stage's roots, or 0.

  [[nodiscard]] double bytes() const { return static_cast<double>(elements) * element_bytes; }
};

struct Traffic {
  std::vector<Stream> streams;
  /// The stage's loops, without those of literal size 1. Those that move least in memory come last.
  std::vector<AxisId> kept;
  std::vector<AxisId> reduced;  ///< Or scanned. The ranks of a `topk` are in neither list.
  bool reduces_innermost = false;
  /// The elements in 16 bytes of the narrowest stream that matters, but at most 8.
  int64_t lanes = 1;

  /// The loop along which the stream moves least, if any.
  [[nodiscard]] AxisId innermost(const Stream& stream) const;
  /// Whether it carries a good part of the stage's bytes.
  [[nodiscard]] bool matters(const Stream& stream) const;
};

/// The results of the stages `on_chip` count as lying like the operands that they come from.
Traffic traffic_of(const StepWriter& writer, StageId stage, std::span<const StageId> on_chip = {});

/// A folded tensor counts as if it were stored.
Stream stream_of(const StepWriter& writer, StageId stage, const Read& read,
                 std::span<const StageId> on_chip = {});

/// Of all its results together; for a plain stage, its elements.
int64_t term_count(const StepWriter& writer, StageId stage);

}  // namespace fusescope::autoschedule
