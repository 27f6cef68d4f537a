#include "export/python_text.h"

#include "base/diagnostic.h"
#include "base/text.h"

namespace fusescope::python {
namespace {

std::string tight(const Expr& expr) {
  const bool is_atom = (expr.is_constant() && expr.constant() >= 0) || expr.kind() == ExprKind::Symbol;
  return is_atom ? expression(expr) : cat('(', expression(expr), ')');
}

std::string term_text(const SumTerm& term) {
  if (term.part.is(1)) return cat(term.coefficient);
  return term.coefficient == 1 ? tight(term.part) : cat(term.coefficient, " * ", tight(term.part));
}

}  // namespace

std::string literal(std::string_view text, bool keep_lines) {
  constexpr std::string_view digits = "0123456789abcdef";
  const std::string_view quote = keep_lines ? R"(""")" : "\"";
  std::string out(quote);
  for (size_t at = 0; at < text.size(); ++at) {
    const auto letter = static_cast<unsigned char>(text[at]);
    const bool could_close = !keep_lines || at + 1 == text.size() || text[at + 1] == '"';
    if (letter == '\\' || (letter == '"' && could_close)) out += '\\';
    out += letter >= ' ' || (letter == '\n' && keep_lines)
               ? cat(text[at])
               : cat("\\x", digits[letter / 16], digits[letter % 16]);
  }
  return out.append(quote);
}

std::string expression(const Expr& expr) {
  const std::span<const Expr> in = expr.operands();
  const auto call = [&](std::string_view function) {
    return cat(function, '(', join(in, ", ", expression), ')');
  };
  switch (expr.kind()) {
    case ExprKind::Constant: return cat(expr.constant());
    case ExprKind::Symbol: return cat("s[", literal(expr.symbol().name), ']');
    case ExprKind::Sum: return join(terms_of(expr), " + ", term_text);
    case ExprKind::Product: return join(in, " * ", tight);
    case ExprKind::Div: return in[1].is_constant() ? join(in, " // ", tight) : call("divide");
    case ExprKind::Mod: return in[1].is_constant() ? join(in, " % ", tight) : call("remainder");
    case ExprKind::Min: return call("torch.sym_min");
    case ExprKind::Max: return call("torch.sym_max");
    case ExprKind::Xor: return join(in, " ^ ", tight);
    case ExprKind::Pow2: return cat("2 ** ", tight(in[0]));
    case ExprKind::Select: return cat(tight(in[1]), " if ", tight(in[0]), " else ", tight(in[2]));
    case ExprKind::NonNegative: return expression(in[0]) + " >= 0";
    case ExprKind::Zero: return expression(in[0]) + " == 0";
    case ExprKind::NonZero: return expression(in[0]) + " != 0";
    case ExprKind::And: return join(in, " and ", tight);
    case ExprKind::Or: break;
  }
  return join(in, " or ", tight);
}

}  // namespace fusescope::python
