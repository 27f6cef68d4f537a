// What each kind of expression computes, wherever its operands are kept.
#pragma once

#include <algorithm>
#include <ranges>
#include <span>

#include "algebra/node.h"

namespace fusescope {

/// Of any kind but a symbol. `at` gives an operand's value, and is asked only for those that matter.
int64_t operation_value(ExprKind kind, int64_t constant, std::span<const int64_t> coefficients,
                        size_t operands, const auto& at) {
  const auto all = std::views::iota(size_t{0}, operands);
  const auto holds = [&](size_t operand) { return at(operand) != 0; };
  int64_t total = constant;
  switch (kind) {
    case ExprKind::Constant:
    case ExprKind::Symbol: return total;
    case ExprKind::Sum:
      for (const size_t k : all) total = saturating_add(total, saturating_multiply(coefficients[k], at(k)));
      return total;
    case ExprKind::Product:
      total = 1;
      for (const size_t k : all) total = saturating_multiply(total, at(k));
      return total;
    case ExprKind::Div: return floor_quotient(at(0), at(1));
    case ExprKind::Mod: return floor_remainder(at(0), at(1));
    case ExprKind::Min: return std::min(at(0), at(1));
    case ExprKind::Max: return std::max(at(0), at(1));
    case ExprKind::Xor: return at(0) ^ at(1);
    case ExprKind::Pow2: return int64_t{1} << std::clamp<int64_t>(at(0), 0, 62);
    case ExprKind::Select: return at(0) != 0 ? at(1) : at(2);
    case ExprKind::NonNegative: return at(0) >= 0;
    case ExprKind::Zero: return at(0) == 0;
    case ExprKind::NonZero: return at(0) != 0;
    case ExprKind::And: return std::ranges::all_of(all, holds);
    case ExprKind::Or: break;
  }
  return std::ranges::any_of(all, holds);
}

}  // namespace fusescope
