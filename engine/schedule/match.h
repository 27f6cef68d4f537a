// Which axes of two domains correspond, given which of their roots do.
#pragma once
#include "schedule/domain.h"

namespace fusescope {

struct AxisPair {
  AxisId source;
  AxisId target;
  bool exact = true;  ///< The index is the same, not just a multiple or an offset of it.
};

/// For each axis of a source domain, what a target domain has in its place.
struct AxisMatch {
  /// Where the source merges an axis with one that the target lacks, both have the same counterpart.
  Table<AxisId, AxisId> target;
  Table<AxisId, bool> lacking;  ///< The target has none of the roots behind it.

  /// Starts from pairs, before any transform is followed.
  AxisMatch(const Domain& source, const Domain& target_domain, std::span<const AxisPair> pairs);

  /// Follows one transform of the source, if the target has its like or needs none.
  bool follow(const Transform& transform, const Domain& target_domain);
};

/// Follows all the source's transforms.
AxisMatch match_axes(const Domain& source, const Domain& target, std::span<const AxisPair> pairs);

/// Pairs a reader's roots (as sources) with the producer's axes whose index follows them.
std::vector<AxisPair> pair_axes(const Domain& reader, std::span<const AxisId> producer_axes,
                                std::span<const Expr> index);

/// The axis itself, or what it becomes by merges with axes of size 1.
AxisId past_unit_merges(const Domain& domain, AxisId axis);

}  // namespace fusescope
