#include "debug/numerics/heat_map.h"

#include <algorithm>
#include <utility>

#include "base/rounding.h"
#include "debug/numerics/measures.h"

namespace fusescope {
namespace {

constexpr int64_t most_cells_across = 128;

double heat_of(const TensorNumerics& tensor, int64_t index, HeatKind kind) {
  const std::complex<double> value = numerics::value_at(tensor.values, index);
  if (kind == HeatKind::Value) return is_complex(tensor.values.dtype) ? std::abs(value) : value.real();
  const std::complex<double> wide = numerics::value_at(tensor.reference(), index);
  if (value == wide || (numerics::is_nan(value) && numerics::is_nan(wide))) return 0;
  return std::abs(value - wide) / (kind == HeatKind::Relative ? std::abs(wide) : 1);
}

/// The extents of the rows: the slice's, with 1 for the columns' axis.
std::vector<int64_t> row_extents(const HeatMap& map) {
  std::vector<int64_t> extents;
  for (const AxisSlice& side : map.slice) extents.push_back(side.size());
  if (map.column_axis >= 0) extents[map.column_axis] = 1;
  return extents;
}

void fill_cells(HeatMap& map, const TensorNumerics& tensor, const ElementTrace* trace) {
  const std::vector<int64_t> extents = row_extents(map);
  const std::vector<int64_t> strides = dense_strides(tensor.values.shape);
  const int64_t height = element_count(extents);
  const int64_t width = map.column_axis >= 0 ? map.slice[map.column_axis].size() : 1;
  map.patch_rows = divide_up(height, most_cells_across);
  map.patch_columns = divide_up(width, most_cells_across);
  map.rows = divide_up(height, map.patch_rows);
  map.columns = divide_up(width, map.patch_columns);
  map.cells.resize(map.rows * map.columns);

  const std::vector<bool>* mask = nullptr;
  for (const TracedPart& part : trace != nullptr ? std::span(trace->parts) : std::span<const TracedPart>()) {
    if (part.tensor == map.tensor) mask = &part.mask;
  }
  const int64_t traced = trace != nullptr && trace->tensor == map.tensor ? trace->element : -1;
  for (int64_t row = 0; row < height; ++row) {
    const std::vector<int64_t> at = coordinates_of(row, extents);
    int64_t start = 0;
    for (size_t axis = 0; axis < at.size(); ++axis)
      start += (map.slice[axis].begin + at[axis]) * strides[axis];
    for (int64_t column = 0; column < width; ++column) {
      const int64_t index = start + (column > 0 ? column * strides[map.column_axis] : 0);
      HeatCell& cell = map.cells[(row / map.patch_rows * map.columns) + (column / map.patch_columns)];
      cell.traced = cell.traced || index == traced || (mask != nullptr && (*mask)[index]);
      const double heat = heat_of(tensor, index, map.kind);
      if (cell.element >= 0 && (std::isnan(cell.heat) || std::abs(heat) <= std::abs(cell.heat))) continue;
      cell.heat = heat;
      cell.element = index;
    }
  }
}

}  // namespace

Slice HeatMap::zoomed(int64_t first_row, int64_t first_column, int64_t last_row, int64_t last_column) const {
  Slice part = slice;
  const std::vector<int64_t> extents = row_extents(*this);
  const std::vector<int64_t> top = coordinates_of(first_row * patch_rows, extents);
  const std::vector<int64_t> bottom =
      coordinates_of(std::min((last_row + 1) * patch_rows, element_count(extents)) - 1, extents);
  for (size_t axis = 0; axis < part.size(); ++axis) {
    if (std::cmp_equal(axis, column_axis)) continue;
    part[axis].begin = slice[axis].begin + top[axis];
    part[axis].end = slice[axis].begin + bottom[axis] + 1;
    if (top[axis] != bottom[axis]) break;
  }
  if (column_axis < 0) return part;
  const AxisSlice& across = slice[column_axis];
  part[column_axis] = {across.begin + (first_column * patch_columns),
                       std::min(across.begin + ((last_column + 1) * patch_columns), across.end)};
  return part;
}

Result<HeatMap> heat_map(const Numerics& numerics, std::string_view slice, HeatKind kind,
                         const ElementTrace* trace) {
  const Subscripted text = split_subscripts(slice);
  const Result<TensorId> id = numerics.find(text.name);
  if (!id) return std::unexpected(id.error());
  const TensorNumerics& tensor = numerics.tensors[*id];
  const std::vector<int64_t>& shape = tensor.values.shape;
  Result<Slice> part = read_slice(text, shape);
  if (!part) {
    part.error().notes = numerics.notes;
    return std::unexpected(part.error());
  }
  if (!numerics.fusion.tensors[*id].producer) kind = HeatKind::Value;
  HeatMap map{.tensor = *id, .kind = kind, .slice = *part, .name = slice_text(text.name, *part, shape)};
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    if (shape[axis] > 1 && !map.slice[axis].is_index) map.column_axis = axis;
  }
  fill_cells(map, tensor, trace);
  bool first = true;
  for (const HeatCell& cell : map.cells) {
    if (!std::isfinite(cell.heat)) continue;
    map.least = first ? cell.heat : std::min(map.least, cell.heat);
    map.greatest = first ? cell.heat : std::max(map.greatest, cell.heat);
    first = false;
  }
  return map;
}

}  // namespace fusescope
