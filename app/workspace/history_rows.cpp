#include "workspace/history_rows.h"

#include "base/text.h"

namespace fusescope {

std::string duration_text(double microseconds) {
  const auto three_digits = [](double value) {
    return fixed(value, value < 9.995 ? 2 : value < 99.95 ? 1 : 0);
  };
  if (microseconds < 999.5) return three_digits(microseconds) + " µs";
  if (microseconds < 999.5e3) return three_digits(microseconds / 1e3) + " ms";
  return three_digits(microseconds / 1e6) + " s";
}

std::string sizes_text(const SizeValues& sizes) {
  return join(sizes, ", ", [](const auto& size) { return cat(size.first, " ", size.second); });
}

}  // namespace fusescope
