// The elements that a block, a turn, a warp or a lane has, as rectangles on two of a tensor's axes.
#pragma once
#include "analysis/tiles/tiles.h"

namespace fusescope::tiles {

/// The two axes that are drawn. A tensor with fewer has -1 for the rows, and then for the columns.
struct Plane {
  int rows = -1;
  int columns = -1;

  bool operator==(const Plane&) const = default;
};

/// A rectangle of elements.
struct Patch {
  int64_t row = 0;
  int64_t column = 0;
  int64_t rows = 1;
  int64_t columns = 1;

  [[nodiscard]] int64_t row_end() const { return row + rows; }
  [[nodiscard]] int64_t column_end() const { return column + columns; }
  [[nodiscard]] bool is_empty() const { return rows <= 0 || columns <= 0; }
  [[nodiscard]] bool contains(const Patch& other) const { return within(other) == other; }
  /// The part of it that lies in the other.
  [[nodiscard]] Patch within(const Patch& other) const;
  bool operator==(const Patch&) const = default;
};

/// All of the tensor, and one of its elements.
Patch whole_patch(const Element& shape, const Plane& plane);
Patch patch_of(const Element& element, const Plane& plane);

struct Region {
  std::vector<Patch> patches;
  /// Otherwise it was too scattered to list, or follows data, and the patches have other elements too.
  bool is_exact = true;

  /// Empty if it has no patches.
  [[nodiscard]] Patch bounds() const;
  /// Patches of a halo may overlap, and then count twice.
  [[nodiscard]] int64_t elements() const;
};

struct RegionOptions {
  const Element* through = nullptr;  ///< Only the slice that has this element; else all, seen from above.
  bool with_skipped = false;
};

/// What the accesses touch while the variables range over the box.
Region region_of(std::span<const Access* const> accesses, const Box& box, const Plane& plane,
                 const RegionOptions& options = {});

/// The two axes along which a block's tile is longest.
Plane plane_of(const Tiles& tiles, const Access& access);

}  // namespace fusescope::tiles
