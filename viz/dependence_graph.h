#pragma once
#include "analysis/deps/queries.h"
#include "viz/graph.h"

namespace fusescope::viz {

/// A barrier or predicate that is switched off, and the fault that the simulator then found.
struct Breakage {
  std::string mark;              ///< Empty for a whole program.
  std::vector<int> fault_lines;  ///< CUDA lines: where it was met, then the other side of a race.

  bool operator==(const Breakage&) const = default;
  [[nodiscard]] bool blames(const deps::Statement& statement) const;
  /// Whether it joins the two sides of the simulator's race.
  [[nodiscard]] bool blames(const deps::Dependences& found, const deps::Edge& edge) const;
};

/// The statements in text order, nested in their loops, with the edges that `filter` keeps. Of a kernel's
/// assignments, only those with such an edge are shown. An `item` is a position in `found`.
Graph dependence_graph(const deps::Dependences& found, const deps::Filter& filter,
                       const Breakage& breakage = {});

}  // namespace fusescope::viz
