// Users' text and integer expressions as Python source.
#pragma once
#include <string>
#include <string_view>

#include "algebra/expr.h"

namespace fusescope::python {

/// A string literal on one line, or with `keep_lines` one in triple quotes.
std::string literal(std::string_view text, bool keep_lines = false);

/// Reads sizes from the dictionary `s`. It may call `divide`, `remainder` and `torch.sym_*`.
std::string expression(const Expr& expr);

}  // namespace fusescope::python
