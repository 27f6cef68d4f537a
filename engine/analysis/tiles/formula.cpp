#include "analysis/tiles/formula.h"

#include <algorithm>
#include <bit>
#include <unordered_map>

namespace fusescope::tiles {
namespace {

int64_t floor_divide(int64_t a, int64_t b) { return b <= 0 ? 0 : (a / b) - (a % b < 0 ? 1 : 0); }

Range around(std::initializer_list<int64_t> values) { return {std::min(values), std::max(values)}; }
Range times(Range a, Range b) { return around({a.min * b.min, a.min * b.max, a.max * b.min, a.max * b.max}); }

Range quotient(Range a, Range b) {
  const int64_t least = std::max<int64_t>(b.min, 1);
  return around({floor_divide(a.min, least), floor_divide(a.min, b.max), floor_divide(a.max, least),
                 floor_divide(a.max, b.max), floor_divide(a.min, b.min)});
}

Range remainder(Range a, Range b) {
  const Range whole = quotient(a, b);
  if (b.min <= 0 || !is_single(b) || !is_single(whole)) return {0, std::max<int64_t>(b.max - 1, 0)};
  return {a.min - (whole.min * b.min), a.max - (whole.min * b.min)};
}

/// The leading bits that do not change within either range are known.
Range exclusive_or(Range a, Range b) {
  const auto changing = static_cast<uint64_t>((a.min ^ a.max) | (b.min ^ b.max));
  const auto low = static_cast<int64_t>((uint64_t{1} << std::min<int>(std::bit_width(changing), 62)) - 1);
  const int64_t high = (a.min ^ b.min) & ~low;
  return {high, high | low};
}

bool is_never_zero(Range a) { return a.min > 0 || a.max < 0; }
bool is_zero(Range a) { return a.min == 0 && a.max == 0; }
Range truth(bool always, bool possibly) { return {always ? 1 : 0, possibly ? 1 : 0}; }

}  // namespace

Formula::Formula(const Expr& expr, const std::function<int(const Symbol&)>& variable_of) {
  std::unordered_map<Expr, size_t, ExprHash> known;
  const std::function<size_t(const Expr&)> add = [&](const Expr& part) {
    if (const auto found = known.find(part); found != known.end()) return found->second;
    Node node{.kind = part.kind()};
    if (node.kind == ExprKind::Symbol) {
      node.number = variables_.emplace_back(variable_of(part.symbol()));
    } else if (node.kind == ExprKind::Constant || node.kind == ExprKind::Sum) {
      node.number = part.constant();
    }
    if (node.kind == ExprKind::Sum)
      node.coefficients.assign(part.coefficients().begin(), part.coefficients().end());
    for (const Expr& operand : part.operands()) node.operands.push_back(add(operand));
    nodes_.push_back(std::move(node));
    return known[part] = nodes_.size() - 1;
  };
  add(expr);
  std::ranges::sort(variables_);
  variables_.erase(std::ranges::unique(variables_).begin(), variables_.end());
}

Range Formula::bounds_of(const Node& node, const Range* known, const Box& box) {
  const auto at = [&](size_t operand) { return known[node.operands[operand]]; };
  const size_t count = node.operands.size();
  Range all{node.number, node.number};
  switch (node.kind) {
    case ExprKind::Constant: return all;
    case ExprKind::Symbol: return box[node.number];
    case ExprKind::Sum:
      for (size_t k = 0; k < count; ++k) {
        const int64_t factor = node.coefficients[k];
        all.min += factor * (factor > 0 ? at(k).min : at(k).max);
        all.max += factor * (factor > 0 ? at(k).max : at(k).min);
      }
      return all;
    case ExprKind::Product:
      all = at(0);
      for (size_t k = 1; k < count; ++k) all = times(all, at(k));
      return all;
    case ExprKind::Div: return quotient(at(0), at(1));
    case ExprKind::Mod: return remainder(at(0), at(1));
    case ExprKind::Min: return {std::min(at(0).min, at(1).min), std::min(at(0).max, at(1).max)};
    case ExprKind::Max: return {std::max(at(0).min, at(1).min), std::max(at(0).max, at(1).max)};
    case ExprKind::Xor: return exclusive_or(at(0), at(1));
    case ExprKind::Pow2:
      return {int64_t{1} << std::clamp<int64_t>(at(0).min, 0, 62),
              int64_t{1} << std::clamp<int64_t>(at(0).max, 0, 62)};
    case ExprKind::Select:
      if (is_zero(at(0)) || is_never_zero(at(0))) return at(is_zero(at(0)) ? 2 : 1);
      return {std::min(at(1).min, at(2).min), std::max(at(1).max, at(2).max)};
    case ExprKind::NonNegative: return truth(at(0).min >= 0, at(0).max >= 0);
    case ExprKind::Zero: return truth(is_zero(at(0)), !is_never_zero(at(0)));
    case ExprKind::NonZero: return truth(is_never_zero(at(0)), !is_zero(at(0)));
    case ExprKind::And:
      all = {1, 1};
      for (size_t k = 0; k < count; ++k) all = {std::min(all.min, at(k).min), std::min(all.max, at(k).max)};
      return all;
    case ExprKind::Or: break;
  }
  for (size_t k = 0; k < count; ++k) all = {std::max(all.min, at(k).min), std::max(all.max, at(k).max)};
  return all;
}

Range Formula::bounds(const Box& box) const {
  thread_local std::vector<Range> scratch;
  if (scratch.size() < nodes_.size()) scratch.resize(nodes_.size());
  Range* const known = scratch.data();
  for (size_t k = 0; k < nodes_.size(); ++k) known[k] = bounds_of(nodes_[k], known, box);
  return known[nodes_.size() - 1];
}

}  // namespace fusescope::tiles
