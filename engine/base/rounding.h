// Rounding counts up. Amounts are not negative, and units are positive.
#pragma once
#include <cstdint>

namespace fusescope {

constexpr int64_t divide_up(int64_t amount, int64_t unit) { return (amount + unit - 1) / unit; }
constexpr int64_t round_up(int64_t amount, int64_t unit) { return divide_up(amount, unit) * unit; }

}  // namespace fusescope
