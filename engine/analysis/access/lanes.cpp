#include "analysis/access/lanes.h"

#include <algorithm>
#include <bit>

namespace fusescope {
namespace {

int64_t quotient_towards_minus_infinity(int64_t a, int64_t b) {
  if (b <= 0) return 0;
  if (std::has_single_bit(static_cast<uint64_t>(b))) return a >> std::countr_zero(static_cast<uint64_t>(b));
  return a / b - (a % b < 0 ? 1 : 0);
}

}  // namespace

std::array<int64_t, 3> thread_at(const std::array<int64_t, 3>& block, int64_t number) {
  return {number % block[0], number / block[0] % block[1], number / block[0] / block[1]};
}

LaneEvaluator::LaneEvaluator(const MemoryAccess& access, const Expr& base, std::span<const Expr> guards)
    : access_(access), threads_(access.coordinates[warp_coordinate].extent) {
  base_ = add(base);
  for (const Expr& guard : guards) guards_.push_back(add(guard));
  for (int64_t number = 0; number < std::ssize(threads_) * warp_size; ++number) {
    const std::array<int64_t, 3> thread = thread_at(access.block, number);
    for (size_t k = 0; k < thread.size(); ++k)
      threads_[number / warp_size][k][number % warp_size] = thread[k];
  }
}

size_t LaneEvaluator::add(const Expr& expr) {
  if (const auto found = known_.find(expr); found != known_.end()) return found->second;
  Node node{.expr = expr};
  node.uniform = expr.kind() != ExprKind::Symbol || expr.symbol().kind != SymbolKind::Hardware;
  if (expr.is_constant()) node.value.fill(expr.constant());
  for (const Expr& operand : expr.operands()) {
    node.operands.push_back(add(operand));
    node.uniform = node.uniform && nodes_[node.operands.back()].uniform;
  }
  nodes_.push_back(std::move(node));
  return known_[expr] = nodes_.size() - 1;
}

void LaneEvaluator::compute(Node& node, std::span<const int64_t> values) {
  const int lanes = node.uniform ? 1 : warp_size;
  PerLane<int64_t>& out = node.value;
  const auto operand = [&](size_t k) -> const PerLane<int64_t>& { return nodes_[node.operands[k]].value; };
  const auto each = [&](auto function) {
    const PerLane<int64_t>& a = operand(0);
    const PerLane<int64_t>& b = operand(node.operands.size() - 1);
    for (int lane = 0; lane < lanes; ++lane) out[lane] = function(a[lane], b[lane]);
  };
  const auto fold = [&](int64_t start, auto function) {
    std::fill_n(out.begin(), lanes, start);
    for (size_t k = 0; k < node.operands.size(); ++k) {
      const PerLane<int64_t>& a = operand(k);
      const int64_t weight = node.expr.kind() == ExprKind::Sum ? node.expr.coefficients()[k] : 1;
      for (int lane = 0; lane < lanes; ++lane) out[lane] = function(out[lane], weight * a[lane]);
    }
  };
  switch (node.expr.kind()) {
    case ExprKind::Constant: return;
    case ExprKind::Symbol:
      if (node.uniform) {
        out[0] = values[node.expr.symbol().id];
      } else {
        out = threads_[values[warp_coordinate]][node.expr.symbol().id - index_of(Parallel::TIDx)];
      }
      break;
    case ExprKind::Sum: fold(node.expr.constant(), std::plus()); break;
    case ExprKind::Product: fold(1, std::multiplies()); break;
    case ExprKind::And: fold(1, std::logical_and()); break;
    case ExprKind::Or: fold(0, std::logical_or()); break;
    case ExprKind::Div: each(quotient_towards_minus_infinity); break;
    case ExprKind::Mod:
      each([](int64_t a, int64_t b) { return b > 0 ? a - b * quotient_towards_minus_infinity(a, b) : 0; });
      break;
    case ExprKind::Min: each([](int64_t a, int64_t b) { return std::min(a, b); }); break;
    case ExprKind::Max: each([](int64_t a, int64_t b) { return std::max(a, b); }); break;
    case ExprKind::Xor: each(std::bit_xor()); break;
    case ExprKind::Pow2:
      each([](int64_t a, int64_t) { return int64_t{1} << std::clamp<int64_t>(a, 0, 62); });
      break;
    case ExprKind::NonNegative: each([](int64_t a, int64_t) { return a >= 0; }); break;
    case ExprKind::Zero: each([](int64_t a, int64_t) { return a == 0; }); break;
    case ExprKind::NonZero: each([](int64_t a, int64_t) { return a != 0; }); break;
    case ExprKind::Select:
      for (int lane = 0; lane < lanes; ++lane) out[lane] = operand(operand(0)[lane] != 0 ? 1 : 2)[lane];
      break;
  }
  if (node.uniform) out.fill(out[0]);
}

void LaneEvaluator::move_to(std::span<const int64_t> values) {
  for (Node& node : nodes_) compute(node, values);
  const int64_t left =
      access_.block[0] * access_.block[1] * access_.block[2] - values[warp_coordinate] * warp_size;
  active_ = left >= warp_size ? ~0U : (1U << left) - 1;
  for (const size_t guard : guards_) {
    uint32_t holds = 0;
    for (int lane = 0; lane < warp_size; ++lane) holds |= (nodes_[guard].value[lane] != 0 ? 1U : 0U) << lane;
    active_ &= holds;
  }
}

WarpRequest LaneEvaluator::request(const AccessInstruction& instruction) const {
  WarpRequest request{access_.memory, access_.writes, instruction.count * access_.element_bytes, active_};
  for (int lane = 0; lane < warp_size; ++lane)
    request.address[lane] = (nodes_[base_].value[lane] + instruction.offset) * access_.element_bytes;
  return request;
}

}  // namespace fusescope
