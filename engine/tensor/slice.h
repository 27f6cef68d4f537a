// Elements and parts of a tensor as the user writes them: `y[3, 5]`, `x[0:32, :]`, `total`.
#pragma once
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/diagnostic.h"

namespace fusescope {

struct AxisSlice {
  int64_t begin = 0;
  int64_t end = 0;
  bool is_index = false;  ///< It was written without a colon.

  [[nodiscard]] int64_t size() const { return end - begin; }
};
using Slice = std::vector<AxisSlice>;

/// A name, and the entries between the brackets after it.
struct Subscripted {
  std::string_view name;
  std::vector<std::string_view> entries;
};

/// Each part without the white space around it; none for a blank text.
std::vector<std::string_view> split_at_commas(std::string_view text);
Subscripted split_subscripts(std::string_view text);

/// As in NumPy, axes that are left out are whole and negative numbers count from the end.
Result<Slice> read_slice(const Subscripted& text, std::span<const int64_t> shape);
/// The row-major index of one element.
Result<int64_t> read_element(const Subscripted& text, std::span<const int64_t> shape);

std::string slice_text(std::string_view name, const Slice& slice, std::span<const int64_t> shape);
/// `y[3, 5]` for a row-major index.
std::string element_name(std::string_view name, int64_t index, std::span<const int64_t> shape);

}  // namespace fusescope
