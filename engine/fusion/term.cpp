#include "fusion/term.h"

#include <algorithm>
#include <cmath>

#include "algebra/print.h"
#include "base/text.h"

namespace fusescope {

Term term_of(Number number) {
  if (!std::isfinite(as_double(number))) return {to_string(number)};
  return {number};
}

Term term_of(std::string_view word) { return {std::string(word)}; }

Term term_of(const Expr& expr) {
  if (expr.is_constant()) return term_of(expr.constant());
  return {expr.kind() == ExprKind::Symbol ? expr.symbol().name : to_string(expr)};
}

const Term* find_field(const Fields& fields, std::string_view key) {
  const auto found = std::ranges::find(fields, key, &Field::key);
  return found == fields.end() ? nullptr : &found->value;
}

std::string to_string(const Number& number) {
  if (const bool* flag = std::get_if<bool>(&number)) return *flag ? "true" : "false";
  if (const int64_t* integer = std::get_if<int64_t>(&number)) return cat(*integer);
  const double real = std::get<double>(number);
  if (std::isnan(real)) return "nan";
  const std::string text = cat(real);
  return std::isinf(real) || text.find_first_of(".e") != std::string::npos ? text : text + ".0";
}

}  // namespace fusescope
