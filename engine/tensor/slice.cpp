#include "tensor/slice.h"

#include <algorithm>

#include "base/text.h"
#include "tensor/host_tensor.h"

namespace fusescope {
namespace {

std::string_view without_blanks(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(" \t"), text.size()));
  return text.substr(0, text.find_last_not_of(" \t") + 1);
}

std::unexpected<Diagnostic> bad_slice(const Subscripted& text, std::span<const int64_t> shape,
                                      const std::string& why) {
  return std::unexpected(
      Diagnostic{.code = "bad-element",
                 .message = cat(why, "; `", text.name, "` has the shape [", join(shape, ", "), "]")});
}

std::optional<AxisSlice> read_axis_slice(std::string_view entry, int64_t extent) {
  const auto place = [&](std::string_view part, int64_t if_blank) {
    part = without_blanks(part);
    if (part.empty()) return if_blank;
    const std::optional<int64_t> value = parse_integer(part);
    return !value || *value > extent ? -1 : *value < 0 ? *value + extent : *value;
  };
  const size_t colon = entry.find(':');
  const bool is_index = colon == std::string_view::npos;
  const int64_t begin = place(entry.substr(0, colon), is_index ? -1 : 0);
  const int64_t end = is_index ? begin + 1 : place(entry.substr(colon + 1), extent);
  if (begin < 0 || begin >= end || end > extent) return std::nullopt;
  return AxisSlice{begin, end, is_index};
}

}  // namespace

std::vector<std::string_view> split_at_commas(std::string_view text) {
  std::vector<std::string_view> parts;
  if (without_blanks(text).empty()) return parts;
  for (size_t start = 0; start <= text.size();) {
    const size_t end = std::min(text.find(',', start), text.size());
    parts.push_back(without_blanks(text.substr(start, end - start)));
    start = end + 1;
  }
  return parts;
}

Subscripted split_subscripts(std::string_view text) {
  const size_t open = text.rfind('[');
  if (open == std::string_view::npos || !text.ends_with(']')) return {.name = text};
  return {text.substr(0, open), split_at_commas(text.substr(open + 1, text.size() - open - 2))};
}

Result<Slice> read_slice(const Subscripted& text, std::span<const int64_t> shape) {
  if (element_count(shape) == 0) return bad_slice(text, shape, "there are no elements");
  if (text.entries.size() > shape.size()) return bad_slice(text, shape, "there are too many indices");
  Slice slice;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const std::string_view entry = axis < text.entries.size() ? text.entries[axis] : ":";
    const std::optional<AxisSlice> part = read_axis_slice(entry, shape[axis]);
    if (!part) return bad_slice(text, shape, cat("`", entry, "` is no index or range within axis ", axis));
    slice.push_back(*part);
  }
  return slice;
}

Result<int64_t> read_element(const Subscripted& text, std::span<const int64_t> shape) {
  return read_slice(text, shape).and_then([&](const Slice& slice) -> Result<int64_t> {
    int64_t index = 0;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (slice[axis].size() > 1)
        return bad_slice(text, shape,
                         cat("name one element, as in `", element_name(text.name, 0, shape), "`"));
      index = (index * shape[axis]) + slice[axis].begin;
    }
    return index;
  });
}

std::string slice_text(std::string_view name, const Slice& slice, std::span<const int64_t> shape) {
  size_t axis = 0;
  const std::string entries = join(slice, ", ", [&](const AxisSlice& part) {
    const bool whole = part.size() == shape[axis++];
    return part.is_index ? cat(part.begin) : whole ? cat(':') : cat(part.begin, ':', part.end);
  });
  return slice.empty() && !name.ends_with(']') ? cat(name) : cat(name, '[', entries, ']');
}

std::string element_name(std::string_view name, int64_t index, std::span<const int64_t> shape) {
  Slice slice;
  for (const int64_t at : coordinates_of(index, shape)) slice.push_back({at, at + 1, true});
  return slice_text(name, slice, shape);
}

}  // namespace fusescope
