// An index is a sum, whose terms fall into groups that share no free variable. Each group is listed alone,
// and the region is the set of all sums of one offset from each. A warp's part of a wgmma result, for one:
//
//     row    = warp * 16 + half * 8 + lane / 4          lane      8 rows of the columns 0, 2, 4 and 6
//     column = eighth * 8 + lane % 4 * 2 + pair         + pair    one patch of 8 × 8
//                                                       + half    16 × 8
//                                                       + eighth  16 × 128
//
// So it takes 32 evaluations, and not 2,048.
#include "analysis/tiles/regions.h"

#include <algorithm>
#include <numeric>

namespace fusescope::tiles {
namespace {

constexpr int64_t most_listed_points = 1 << 14;
constexpr size_t most_patches = 4096;

/// Joins the patches that together are one.
void merge(std::vector<Patch>& patches) {
  const auto along = [&](auto start, auto length, auto other_start, auto other_length) {
    const auto band = [&](const Patch& patch) { return std::pair(patch.*other_start, patch.*other_length); };
    std::ranges::sort(patches, {}, [&](const Patch& patch) { return std::pair(band(patch), patch.*start); });
    size_t kept = 0;
    for (const Patch& patch : patches) {
      Patch* const last = kept > 0 ? &patches[kept - 1] : nullptr;
      if (last != nullptr && band(*last) == band(patch) && patch.*start <= last->*start + last->*length) {
        last->*length = std::max(last->*length, patch.*start + patch.*length - last->*start);
      } else {
        patches[kept++] = patch;
      }
    }
    patches.resize(kept);
  };
  along(&Patch::column, &Patch::columns, &Patch::row, &Patch::rows);
  along(&Patch::row, &Patch::rows, &Patch::column, &Patch::columns);
}

void blur(Region& region) { region = {{region.bounds()}, false}; }

/// Every sum of an element of each.
void add_offsets(Region& region, const Region& offsets) {
  constexpr size_t most_sums = 8 * most_patches;
  if (region.patches.size() * offsets.patches.size() > most_sums) blur(region);
  std::vector<Patch> sums;
  for (const Patch& a : region.patches) {
    for (const Patch& b : offsets.patches)
      sums.push_back({a.row + b.row, a.column + b.column, a.rows + b.rows - 1, a.columns + b.columns - 1});
  }
  merge(sums);
  region = {std::move(sums), region.is_exact && offsets.is_exact};
  if (region.patches.size() > most_patches) blur(region);
}

/// A term of the row or the column, or else a test that its formula has a value.
struct Part {
  const Formula* formula = nullptr;
  int64_t down = 0;
  int64_t across = 0;
  std::optional<Range> allowed;
};

struct Group {
  std::vector<int> variables;
  std::vector<Part> parts;
};

class RegionFinder {
 public:
  RegionFinder(const Access& access, const Box& box, const Plane& plane, const RegionOptions& options)
      : box_(box) {
    for (int axis = 0; std::cmp_less(axis, access.index.size()); ++axis) {
      if (axis != plane.rows && axis != plane.columns) {
        const int64_t chosen = options.through != nullptr ? (*options.through)[axis] : -1;
        add({&access.index[axis], 0, 0,
             chosen >= 0 ? Range{chosen, chosen} : Range{0, access.shape[axis] - 1}});
        continue;
      }
      for (const Access::Term& term : access.terms[axis])
        add({&term.part, axis == plane.rows ? term.coefficient : 0,
             axis == plane.rows ? 0 : term.coefficient});
    }
    // The tensor's own edges are cut off afterwards.
    for (const Access::Test& test : access.tests) {
      if (test.bounded_axis < 0) add({&test.holds, 0, 0, Range{1, 1}});
    }
    if (!options.with_skipped) add({&access.live, 0, 0, Range{1, 1}});
  }

  Region find() {
    if (is_empty_) return {};
    Region region{{corner_}};
    if (std::ranges::any_of(groups(), [&](const Group& group) { return is_too_large(group); }))
      region.is_exact = std::erase_if(parts_, [](const Part& part) { return part.allowed.has_value(); }) == 0;
    std::vector<Group> all = groups();
    std::ranges::sort(all, {}, [&](const Group& group) {
      const Patch reach = bounds_of(group);
      return reach.rows + reach.columns;
    });
    for (const Group& group : all) {
      if (is_linear(group)) {
        repeat(region, group);
      } else {
        add_offsets(region, is_too_large(group) ? Region{{bounds_of(group)}, false} : listed(group));
      }
      if (region.patches.empty()) break;
    }
    return region;
  }

 private:
  void add(const Part& part) {
    const Range value = part.formula->bounds(box_);
    if (part.allowed) {
      is_empty_ |= value.max < part.allowed->min || value.min > part.allowed->max;
      if (value.min >= part.allowed->min && value.max <= part.allowed->max) return;
    } else if (is_single(value)) {
      corner_.row += part.down * value.min;
      corner_.column += part.across * value.min;
      return;
    }
    parts_.push_back(part);
  }

  [[nodiscard]] std::vector<Group> groups() const {
    std::vector<Group> found;
    for (const Part& part : parts_) {
      Group joined{part.formula->variables(), {part}};
      std::erase_if(joined.variables, [&](int variable) { return is_single(box_[variable]); });
      std::erase_if(found, [&](const Group& other) {
        if (std::ranges::find_first_of(other.variables, joined.variables) == other.variables.end())
          return false;
        for (const int variable : other.variables) {
          if (!std::ranges::contains(joined.variables, variable)) joined.variables.push_back(variable);
        }
        joined.parts.insert(joined.parts.end(), other.parts.begin(), other.parts.end());
        return true;
      });
      found.push_back(std::move(joined));
    }
    return found;
  }

  static bool is_linear(const Group& group) {
    return std::ranges::all_of(group.parts,
                               [](const Part& part) { return !part.allowed && part.formula->is_variable(); });
  }

  [[nodiscard]] bool is_too_large(const Group& group) const {
    double points = 1;
    for (const int variable : group.variables) points *= static_cast<double>(width_of(box_[variable]));
    return points > most_listed_points && !is_linear(group);
  }

  [[nodiscard]] Patch bounds_of(const Group& group) const {
    Patch all;
    for (const Part& part : group.parts) {
      const Range value = part.formula->bounds(box_);
      all.row += std::min(part.down * value.min, part.down * value.max);
      all.column += std::min(part.across * value.min, part.across * value.max);
      all.rows += std::abs(part.down) * (value.max - value.min);
      all.columns += std::abs(part.across) * (value.max - value.min);
    }
    return all;
  }

  /// One variable times a stride. The copies double, so a long run takes few steps.
  void repeat(Region& region, const Group& group) const {
    const Range values = box_[group.variables.front()];
    int64_t down = 0;
    int64_t across = 0;
    for (const Part& part : group.parts) {
      down += part.down;
      across += part.across;
    }
    add_offsets(region, {{{down * values.min, across * values.min}}});
    for (int64_t copies = 1; copies < width_of(values);) {
      const int64_t more = std::min(copies, width_of(values) - copies);
      add_offsets(region, {{{0, 0}, {down * more, across * more}}});
      copies += more;
    }
  }

  [[nodiscard]] Region listed(const Group& group) const {
    Region offsets;
    Box point = box_;
    const auto set = [&](int variable, int64_t value) { point[variable] = {value, value}; };
    for (const int variable : group.variables) set(variable, box_[variable].min);
    for (bool more = true; more;) {
      Patch offset;
      bool passes = true;
      for (const Part& part : group.parts) {
        const int64_t value = part.formula->bounds(point).min;
        passes = passes && (!part.allowed || (value >= part.allowed->min && value <= part.allowed->max));
        offset.row += part.down * value;
        offset.column += part.across * value;
      }
      if (passes) offsets.patches.push_back(offset);
      more = std::ranges::any_of(group.variables, [&](int variable) {
        const bool goes_on = point[variable].min < box_[variable].max;
        set(variable, goes_on ? point[variable].min + 1 : box_[variable].min);
        return goes_on;
      });
    }
    merge(offsets.patches);
    return offsets;
  }

  const Box& box_;
  std::vector<Part> parts_;
  Patch corner_;
  bool is_empty_ = false;
};

}  // namespace

Patch Patch::within(const Patch& other) const {
  const int64_t top = std::max(row, other.row);
  const int64_t left = std::max(column, other.column);
  return {top, left, std::min(row_end(), other.row_end()) - top,
          std::min(column_end(), other.column_end()) - left};
}

Patch whole_patch(const Element& shape, const Plane& plane) {
  return {0, 0, plane.rows < 0 ? 1 : shape[plane.rows], plane.columns < 0 ? 1 : shape[plane.columns]};
}

Patch patch_of(const Element& element, const Plane& plane) {
  return {plane.rows < 0 ? 0 : element[plane.rows], plane.columns < 0 ? 0 : element[plane.columns]};
}

Patch Region::bounds() const {
  if (patches.empty()) return {0, 0, 0, 0};
  const int64_t top = std::ranges::min(patches, {}, &Patch::row).row;
  const int64_t left = std::ranges::min(patches, {}, &Patch::column).column;
  return {top, left, std::ranges::max(patches, {}, &Patch::row_end).row_end() - top,
          std::ranges::max(patches, {}, &Patch::column_end).column_end() - left};
}

int64_t Region::elements() const {
  return std::transform_reduce(patches.begin(), patches.end(), int64_t{0}, std::plus(),
                               [](const Patch& patch) { return patch.rows * patch.columns; });
}

Region region_of(std::span<const Access* const> accesses, const Box& box, const Plane& plane,
                 const RegionOptions& options) {
  Region all;
  for (const Access* access : accesses) {
    const Region own = RegionFinder(*access, box, plane, options).find();
    all.is_exact = all.is_exact && own.is_exact && !access->follows_data;
    for (const Patch& patch : own.patches) {
      const Patch inside = patch.within(whole_patch(access->shape, plane));
      if (!inside.is_empty()) all.patches.push_back(inside);
    }
    merge(all.patches);
    if (all.patches.size() > most_patches) blur(all);
  }
  return all;
}

Plane plane_of(const Tiles& tiles, const Access& access) {
  const Box tile = tiles.box_of(Level::Turn, Point(tiles.variables.size()));
  std::vector<int> axes(access.shape.size());
  std::iota(axes.begin(), axes.end(), 0);
  std::ranges::sort(axes, std::greater(), [&](int axis) {
    return std::tuple(std::min(width_of(access.index[axis].bounds(tile)), access.shape[axis]),
                      access.shape[axis] > 1, axis);
  });
  if (axes.size() < 2) return {-1, axes.empty() ? -1 : 0};
  return {std::min(axes[0], axes[1]), std::max(axes[0], axes[1])};
}

}  // namespace fusescope::tiles
