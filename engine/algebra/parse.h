#pragma once
#include <string>
#include <string_view>
#include <vector>

#include "algebra/expr.h"
#include "base/diagnostic.h"

namespace fusescope {

/// Reads an integer expression of the named sizes: `+ - * / %`, parentheses, `min(a, b)`, `max(a, b)`
/// and `ceil(a / b)`. A text that is exactly one of the names is that size, whatever it contains.
Result<Expr> parse_expr(std::string_view text, const std::vector<std::string>& size_names);

}  // namespace fusescope
