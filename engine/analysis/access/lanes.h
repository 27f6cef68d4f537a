// Evaluates an access's index and guards for the 32 lanes of a warp at once.
#pragma once
#include <unordered_map>

#include "analysis/access/access.h"

namespace fusescope {

/// The indices of a block's `number`th thread.
std::array<int64_t, 3> thread_at(const std::array<int64_t, 3>& block, int64_t number);

class LaneEvaluator {
 public:
  /// `base` and `guards` stand in for the access's own.
  LaneEvaluator(const MemoryAccess& access, const Expr& base, std::span<const Expr> guards);

  /// `values` has the value of each coordinate's symbol.
  void move_to(std::span<const int64_t> values);
  [[nodiscard]] uint32_t active() const { return active_; }
  [[nodiscard]] WarpRequest request(const AccessInstruction& instruction) const;

 private:
  struct Node {
    Expr expr;
    std::vector<size_t> operands;
    bool uniform = true;  ///< The same in every lane.
    PerLane<int64_t> value = {};
  };

  size_t add(const Expr& expr);
  void compute(Node& node, std::span<const int64_t> values);

  const MemoryAccess& access_;
  std::vector<Node> nodes_;  ///< Operands first.
  std::unordered_map<Expr, size_t, ExprHash> known_;
  std::vector<std::array<PerLane<int64_t>, 3>> threads_;  ///< By warp and dimension.
  size_t base_ = 0;
  std::vector<size_t> guards_;
  uint32_t active_ = 0;
};

}  // namespace fusescope
