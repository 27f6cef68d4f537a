// An index expression that can be bounded quickly over a box of its variables' values.
#pragma once
#include <functional>
#include <vector>

#include "algebra/expr.h"

namespace fusescope::tiles {

/// A range for each variable. Where every range is one value, it is a point.
using Box = std::vector<Range>;

constexpr bool is_single(const Range& range) { return range.min == range.max; }
constexpr int64_t width_of(const Range& range) { return range.max - range.min + 1; }

class Formula {
 public:
  /// The expression has no sizes. `variable_of` gives each of its symbols a position in a Box.
  Formula(const Expr& expr, const std::function<int(const Symbol&)>& variable_of);

  /// Covers every value in the box, and is exact at a point.
  [[nodiscard]] Range bounds(const Box& box) const;
  /// Ascending.
  [[nodiscard]] const std::vector<int>& variables() const { return variables_; }
  [[nodiscard]] bool is_variable() const { return nodes_.back().kind == ExprKind::Symbol; }

 private:
  struct Node {
    ExprKind kind = ExprKind::Constant;
    int64_t number = 0;  ///< A constant, a sum's constant term, or a variable.
    std::vector<size_t> operands;
    std::vector<int64_t> coefficients;
  };

  static Range bounds_of(const Node& node, const Range* known, const Box& box);

  std::vector<Node> nodes_;  ///< Operands first.
  std::vector<int> variables_;
};

}  // namespace fusescope::tiles
