// Expressions as text.
#pragma once
#include <functional>
#include <string>

#include "algebra/expr.h"

namespace fusescope {

/// For people and for files: `M * N`, `ceil(N / 8)`. `parse_expr` reads sizes back from it.
std::string to_string(const Expr& expr);

struct CSpelling {
  std::function<std::string(const Symbol&)> name;  ///< Must name a signed variable.
  bool wide = false;  ///< Indices have 64 bits, so constants that set a type need a suffix.
};

/// As C, without outer parentheses. It may call `min`, `max`, `ceil_div`, `floor_div` and `floor_mod`.
std::string to_c(const Expr& expr, const CSpelling& spelling);

}  // namespace fusescope
