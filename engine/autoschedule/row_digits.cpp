#include "autoschedule/row_digits.h"

#include <algorithm>
#include <numeric>
#include <ranges>

#include "base/hash.h"
#include "schedule/index_maps.h"

namespace fusescope::autoschedule {
namespace {

using Point = std::vector<int64_t>;

/// Ascending.
std::vector<int64_t> divisors_of(int64_t number) {
  std::vector<int64_t> found;
  for (int64_t small = 1; small * small <= number; ++small) {
    if (number % small != 0) continue;
    found.push_back(small);
    if (small * small != number) found.push_back(number / small);
  }
  std::ranges::sort(found);
  return found;
}

int64_t row_at(const RowDigits& digits, const Point& index) {
  int64_t row = 0;
  for (const RowDigit& digit : digits)
    row = row * digit.count + index[digit.position] / digit.step % digit.count;
  return row;
}

void add_higher_digit(RowDigits& digits, const RowDigit& digit) {
  if (!digits.empty() && digits.front().position == digit.position &&
      digits.front().step * digits.front().count == digit.step) {
    digits.front().count *= digit.count;
  } else {
    digits.insert(digits.begin(), digit);
  }
}

class ReadProbe {
 public:
  ReadProbe(const StepWriter& writer, StageId reader, const Read& read) : writer_(writer), read_(read) {
    for (const AxisId root : writer.domain(reader).roots) extents.push_back(writer.extent(reader, root));
  }

  [[nodiscard]] Point element_at(const Point& roots) const {
    Point element;
    for (const Expr& index : read_.index) element.push_back(value_at(index, roots));
    return element;
  }
  /// With every other root at 0.
  [[nodiscard]] Point element_at(size_t root, int64_t value) const {
    Point roots(extents.size());
    roots[root] = value;
    return element_at(roots);
  }

  [[nodiscard]] bool agree(const RowDigits& of_reader, const RowDigits& of_tensor) const {
    constexpr uint64_t probes = 12;
    const auto is_data = [](const Symbol& symbol) {
      return symbol.kind != SymbolKind::Size && !root_of(symbol);
    };
    if (std::ranges::any_of(
            of_tensor, [&](const RowDigit& digit) { return mentions(read_.index[digit.position], is_data); }))
      return false;
    Point roots(extents.size());
    for (uint64_t probe = 0; probe < probes; ++probe) {
      for (size_t k = 0; k < roots.size(); ++k)
        roots[k] = probe == 0 ? extents[k] - 1 : static_cast<int64_t>(hash_mix(probe, k) % extents[k]);
      if (row_at(of_reader, roots) != row_at(of_tensor, element_at(roots))) return false;
    }
    return true;
  }

  Point extents;  ///< Of the reader's roots.

 private:
  [[nodiscard]] int64_t value_at(const Expr& index, const Point& roots) const {
    return evaluate(index, [&](const Symbol& symbol) -> int64_t {
      if (symbol.kind == SymbolKind::Size) return writer_.sizes.at(symbol.name);
      return root_of(symbol) ? roots[*root_of(symbol)] : 0;
    });
  }

  const StepWriter& writer_;
  const Read& read_;
};

/// The reader's digit that moves the row by `weight`, at most `most` times.
std::optional<RowDigit> digit_of_weight(const ReadProbe& probe, const RowDigits& of_tensor, int64_t weight,
                                        int64_t most) {
  for (size_t root = 0; root < probe.extents.size(); ++root) {
    const int64_t extent = probe.extents[root];
    const auto row = [&](int64_t value) { return row_at(of_tensor, probe.element_at(root, value)); };
    for (const int64_t step : divisors_of(extent)) {
      if (step == extent || row(step) != weight) continue;
      for (const int64_t count : divisors_of(std::gcd(extent / step, most)) | std::views::reverse) {
        if (count > 1 && row(step * (count - 1)) == weight * (count - 1)) return RowDigit{root, step, count};
      }
    }
  }
  return std::nullopt;
}

/// The tensor's digit that follows the lowest values of one of the reader's.
std::optional<RowDigit> digit_following(const ReadProbe& probe, const RowDigit& own, const Point& shape) {
  const Point origin = probe.element_at(0, 0);
  const Point next = probe.element_at(own.position, own.step);
  const auto axis = static_cast<size_t>(std::ranges::mismatch(origin, next).in1 - origin.begin());
  if (axis == origin.size() || next[axis] < origin[axis]) return std::nullopt;
  const int64_t step = next[axis] - origin[axis];
  for (const int64_t count : divisors_of(own.count) | std::views::reverse) {
    Point last = origin;
    last[axis] += step * (count - 1);
    if (count > 1 && shape[axis] % (step * count) == 0 &&
        probe.element_at(own.position, own.step * (count - 1)) == last)
      return RowDigit{axis, step, count};
  }
  return std::nullopt;
}

std::optional<RowDigits> renumbered(RowDigits digits, std::span<const AxisId> from,
                                    std::span<const AxisId> to) {
  for (RowDigit& digit : digits) {
    const auto found = std::ranges::find(to, from[digit.position]);
    if (found == to.end()) return std::nullopt;
    digit.position = found - to.begin();
  }
  return digits;
}

}  // namespace

std::optional<RowDigits> digits_of_reader(const StepWriter& writer, StageId reader, const Read& read,
                                          const RowDigits& of_tensor) {
  const ReadProbe probe(writer, reader, read);
  int64_t rows = 1;
  for (const RowDigit& digit : of_tensor) rows *= digit.count;
  RowDigits digits;
  for (int64_t weight = 1; weight < rows;) {
    const std::optional<RowDigit> digit = digit_of_weight(probe, of_tensor, weight, rows / weight);
    if (!digit) return std::nullopt;
    add_higher_digit(digits, *digit);
    weight *= digit->count;
  }
  return probe.agree(digits, of_tensor) ? std::optional(digits) : std::nullopt;
}

std::optional<RowDigits> digits_of_operand(const StepWriter& writer, StageId reader, const Read& read,
                                           const RowDigits& of_reader) {
  const ReadProbe probe(writer, reader, read);
  const Point shape = evaluate(writer.now().tensors[read.tensor].shape, writer.sizes);
  RowDigits digits;
  for (RowDigit own : of_reader | std::views::reverse) {
    while (own.count > 1) {
      const std::optional<RowDigit> digit = digit_following(probe, own, shape);
      if (!digit) return std::nullopt;
      add_higher_digit(digits, *digit);
      own.step *= digit->count;
      own.count /= digit->count;
    }
  }
  return probe.agree(of_reader, digits) ? std::optional(digits) : std::nullopt;
}

std::optional<RowDigits> digits_of_result(const Domain& domain, RowDigits of_roots) {
  return renumbered(std::move(of_roots), domain.roots, domain.logical);
}

std::optional<RowDigits> digits_of_roots(const Domain& domain, RowDigits of_result) {
  return renumbered(std::move(of_result), domain.logical, domain.roots);
}

AxisId make_row_loop(StepWriter& writer, StageId stage, const RowDigits& digits) {
  std::vector<AxisId> rest = writer.domain(stage).roots;
  std::vector<int64_t> taken(rest.size(), 1);
  std::vector<AxisId> loops(digits.size());
  std::vector<size_t> order(digits.size());
  std::iota(order.begin(), order.end(), size_t{0});
  std::ranges::sort(order, {}, [&](size_t k) { return digits[k].step; });
  for (const size_t k : order) {
    const auto [root, step, count] = digits[k];
    AxisId& axis = rest[root];
    if (writer.extent(stage, axis) != count)
      writer.specialize(stage, {&axis, 1}, "Its rows are a part of it.");
    axis = writer.split(stage, axis, step / taken[root], {"group", "in_group"}, "These belong to one row.")
               .outer;
    if (writer.extent(stage, axis) == count) {
      loops[k] = axis;
      continue;
    }
    const Halves halves =
        writer.split_tile(stage, axis, count, {"in_row", "of_row"}, "These tell rows apart.");
    axis = halves.outer;
    loops[k] = halves.inner;
    taken[root] = step * count;
  }
  return writer.merge(stage, loops, "row", "One run of rows.");
}

}  // namespace fusescope::autoschedule
