#include "analysis/cost/footprint.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "analysis/access/lanes.h"

namespace fusescope::estimate {
namespace {

constexpr size_t no_coordinate = ~size_t{0};

int64_t element_at(const MemoryAccess& access, int64_t thread, size_t coordinate, int64_t value) {
  return evaluate(access.base, [&](const Symbol& symbol) {
    if (symbol.kind != SymbolKind::Hardware) return symbol.id == coordinate ? value : 0;
    return thread_at(access.block, thread)[symbol.id - index_of(Parallel::TIDx)];
  });
}

/// A coordinate may stand for merged axes. Each of those is a run of even steps.
Strides even_runs(int64_t count, int element_bytes, const std::function<int64_t(int64_t)>& element) {
  Strides strides;
  const int64_t start = count > 1 ? element(0) : 0;
  for (int64_t unit = 1; unit < count;) {
    const int64_t step = element(unit) - start;
    const auto is_even = [&](int64_t steps) { return element(steps * unit) - start == steps * step; };
    int64_t last = (count - 1) / unit;
    if (!is_even(last)) {
      int64_t even = 1;
      while (even + 1 < last) {
        const int64_t middle = std::midpoint(even, last);
        (is_even(middle) ? even : last) = middle;
      }
      last = even;
    }
    const double left = static_cast<double>(count) / static_cast<double>(unit);
    strides.push_back(
        {static_cast<double>(std::abs(step) * element_bytes), std::min(static_cast<double>(last + 1), left)});
    if (last + 1 > count / unit) break;
    unit *= last + 1;
  }
  return strides;
}

}  // namespace

double AccessPattern::first_byte() const {
  return static_cast<double>((element_at(access_, 0, no_coordinate, 0) + access_.offset) *
                             access_.element_bytes);
}

Strides AccessPattern::of_threads(int64_t count) const {
  return even_runs(count, access_.element_bytes,
                   [&](int64_t thread) { return element_at(access_, thread, no_coordinate, 0); });
}

Strides AccessPattern::of_coordinate(size_t coordinate, int64_t count) const {
  return even_runs(count, access_.element_bytes,
                   [&](int64_t value) { return element_at(access_, 0, coordinate, value); });
}

Strides AccessPattern::of_copies() const {
  Strides strides;
  for (const AccessCoordinate& coordinate : access_.coordinates) {
    strides.push_back({static_cast<double>(std::abs(coordinate.stride) * access_.element_bytes),
                       static_cast<double>(coordinate.copies)});
  }
  return strides;
}

double AccessPattern::pieces(Strides strides, double grain) const {
  std::ranges::sort(strides, {}, &Stride::bytes);
  double run = access_.count * access_.element_bytes;
  double runs = 1;
  Stride rows;  // The last that left gaps. A later one may land on the same places, as windows do.
  for (const Stride& stride : strides) {
    if (stride.count <= 1 || stride.bytes == 0) continue;
    if (stride.bytes <= std::max(run, grain)) {
      run += stride.bytes * (stride.count - 1);
    } else if (stride.bytes < rows.bytes * rows.count && std::fmod(stride.bytes, rows.bytes) == 0) {
      rows.count += stride.bytes / rows.bytes * (stride.count - 1);
    } else {
      runs *= std::exchange(rows, stride).count;
    }
  }
  return runs * rows.count * std::ceil(run / grain);
}

}  // namespace fusescope::estimate
