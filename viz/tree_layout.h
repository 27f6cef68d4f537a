// Arranges a card's tree of splits and merges over its leaves.
#pragma once
#include <vector>

#include "viz/graph.h"

namespace fusescope::viz {

/// Where a cell stands, and the wire that runs through it. The wire starts just below the joint that
/// makes the cell, and ends just above the one that uses it.
struct Track {
  int level = 0;         ///< The cell's. Roots are at 0, and leaves at the last.
  int first_level = 0;   ///< The wire's.
  std::vector<float> x;  ///< The wire's, at each level from its first.

  [[nodiscard]] int last_level() const { return first_level + static_cast<int>(x.size()) - 1; }
  [[nodiscard]] float x_at(int at) const { return x[static_cast<size_t>(at - first_level)]; }
};

struct TreeLayout {
  int levels = 0;
  std::vector<Track> tracks;  ///< One for each cell.
  float left = 0;
  float right = 0;
};

/// Leaves stay at `leaf_x`. Nothing within a level overlaps, and no wire runs through a cell.
TreeLayout lay_out_tree(const Card& card, const std::vector<float>& widths, const std::vector<float>& leaf_x);

}  // namespace fusescope::viz
