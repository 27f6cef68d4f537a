#include "sim/position.h"

#include <algorithm>
#include <utility>

#include "base/text.h"
#include "tensor/host_tensor.h"
#include "tensor/slice.h"

namespace fusescope {

LaunchShape LaunchShape::of(const ir::Kernel& kernel, const SizeValues& sizes) {
  LaunchShape shape;
  std::ranges::copy(evaluate(kernel.launch, sizes), shape.extents.begin());
  return shape;
}

std::string position_text(int64_t linear, std::span<const int64_t> extents) {
  while (extents.size() > 1 && extents.back() == 1) extents = extents.first(extents.size() - 1);
  const std::string list =
      join(extents, ", ", [&](int64_t extent) { return std::exchange(linear, linear / extent) % extent; });
  return extents.size() == 1 ? list : cat("(", list, ")");
}

Result<int64_t> parse_position(std::string_view text, std::span<const int64_t> extents,
                               std::string_view what) {
  const int64_t count = element_count(extents);
  const bool enclosed = text.starts_with('(') && text.ends_with(')');
  const std::vector<std::string_view> parts =
      split_at_commas(enclosed ? text.substr(1, text.size() - 2) : text);
  bool exists = !parts.empty() && parts.size() <= extents.size();
  int64_t linear = 0;
  for (size_t axis = parts.size(); exists && axis-- > 0;) {
    const int64_t value = parse_integer(parts[axis]).value_or(-1);
    exists = value >= 0 && value < (parts.size() == 1 ? count : extents[axis]);
    linear = (linear * extents[axis]) + value;
  }
  if (exists) return linear;
  const std::string last = position_text(count - 1, extents);
  return std::unexpected(
      Diagnostic{.code = "bad-position",
                 .message = cat("there is no ", what, " `", text, "`; they run from 0 to ", count - 1,
                                last.starts_with('(') ? cat(", or as x,y to ", last) : "")});
}

}  // namespace fusescope
