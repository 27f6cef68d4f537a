#include "algebra/operation_value.h"
#include "base/diagnostic.h"

namespace fusescope {

static int64_t evaluate_node(const Expr& expr, const std::function<int64_t(const Symbol&)>& value_of,
                             Memo<int64_t>& memo) {
  const auto operands = expr.operands();
  const auto value = [&](const Expr& part) {
    return memo(part, [&] { return evaluate_node(part, value_of, memo); });
  };
  const auto at = [&](size_t operand) { return value(operands[operand]); };
  if (expr.kind() == ExprKind::Symbol) return value_of(expr.symbol());
  return operation_value(expr.kind(), expr.constant(), expr.coefficients(), operands.size(), at);
}

int64_t evaluate(const Expr& expr, const std::function<int64_t(const Symbol&)>& value_of) {
  Memo<int64_t> memo;
  return evaluate_node(expr, value_of, memo);
}

int64_t evaluate(const Expr& expr, const SizeValues& sizes) {
  return evaluate(expr, [&](const Symbol& symbol) {
    const auto found = sizes.find(symbol.name);
    if (symbol.kind != SymbolKind::Size || found == sizes.end()) {
      throw InternalError("`" + symbol.name + "` has no value");
    }
    return found->second;
  });
}

std::vector<int64_t> evaluate(std::span<const Expr> exprs, const SizeValues& sizes) {
  std::vector<int64_t> values;
  values.reserve(exprs.size());
  for (const Expr& expr : exprs) values.push_back(evaluate(expr, sizes));
  return values;
}

}  // namespace fusescope
