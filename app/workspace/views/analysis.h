// From a schedule to what the panels show of it.
#pragma once
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "workspace/snapshot.h"

namespace fusescope {

/// A schedule, lowered and printed. It never changes, so jobs may read it.
struct Translation {
  std::shared_ptr<const Schedule> schedule;
  Target target;
  std::shared_ptr<const Lowered> lowered;  ///< Null with a `failure`, and then there is no code either.
  std::optional<Diagnostic> failure;
  Listing loops;
  Listing cuda;

  /// Why it cannot be launched; empty if it can.
  [[nodiscard]] std::vector<Diagnostic> problems() const;
};

/// Never throws.
std::shared_ptr<const Translation> translate(std::shared_ptr<const Schedule> schedule, const Target& target);

/// `before` is the schedule a step earlier, and may be null.
std::vector<TensorRow> tensor_rows(const Translation& translation, const Schedule* before);
/// All but `node` and `step_nodes`.
Analysis analyse(const Translation& translation, const Schedule* before);

Preview preview_step(const Translation& before, const std::string& step);
/// All but the two nodes.
Comparison compare(const Translation& left, const Translation& right);

/// With this text, whose lines have no origins, as its CUDA. Unchanged if `cuda` is null.
std::shared_ptr<const Translation> with_hand_edit(std::shared_ptr<const Translation> generated,
                                                  const std::shared_ptr<const std::string>& cuda);

}  // namespace fusescope
