// From loop indices to a stage's element, and from an element to its place in its producer's loops.
#pragma once
#include "schedule/nest.h"

namespace fusescope {

/// An axis that can leave its range, because a split does not divide or a window overhangs.
struct RangeTest {
  AxisId axis;
  Expr holds;
};

/// The index of every axis of a stage in one iteration. All are in range where the tests hold.
struct AxisIndices {
  /// `whole = outer * extent + inner`, as some split took it apart.
  struct Split {
    Expr whole, extent, outer, inner;
  };
  std::vector<Expr> loops;
  Table<AxisId, Expr> of;
  std::vector<Expr> roots;
  std::vector<Expr> logical;
  std::vector<RangeTest> tests;
  std::vector<Split> splits;
};

AxisIndices index_axes(const RunDomain& domain, std::vector<Expr> loops);

/// A Depth symbol for each loop.
std::vector<Expr> depth_symbols(const RunDomain& domain);

/// The roots' indices over the first `depth` loops, and a Tile symbol for each axis inside them.
std::vector<Expr> index_roots_by_tile(const RunDomain& domain, int depth);

/// The indices that the producer's iteration axes had when it computed `element`.
Table<AxisId, Expr> locate(const RunDomain& producer, const Link& link, const AxisIndices& reader,
                           std::span<const Expr> element);

/// Whether the element's own place in the producer's first `depth` loops is the reader's present iteration.
bool arrives_at_loops(const RunDomain& producer, const AxisIndices& reader, std::span<const Expr> element,
                      int depth);

/// Proves that whenever the reader needs `element`, the producer computes it within the same iteration
/// of the `depth` loops that they share. `known` holds where the element is needed.
std::optional<Link> prove_link(const RunDomain& producer, const RunDomain& reader, const AxisIndices& indices,
                               std::span<const Expr> element, const Expr& known, int depth);

}  // namespace fusescope
