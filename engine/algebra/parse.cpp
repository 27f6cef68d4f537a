#include "algebra/parse.h"

#include <algorithm>
#include <cctype>

#include "base/text.h"

namespace fusescope {
namespace {

class ExprParser {
 public:
  ExprParser(std::string_view text, const std::vector<std::string>& names) : text_(text), names_(names) {}

  Expr whole() {
    Expr result = sum();
    if (skip_spaces() < text_.size()) fail(cat("unexpected `", text_.substr(at_), "`"));
    return result;
  }

 private:
  static constexpr int deepest = 32;
  static constexpr size_t most_terms = 256;

  [[noreturn]] void fail(const std::string& cause, std::string_view code = "bad-expression") const {
    throw Diagnostic{.code = std::string(code), .message = cat("in `", text_, "`: ", cause)};
  }

  size_t skip_spaces() {
    while (at_ < text_.size() && text_[at_] == ' ') ++at_;
    return at_;
  }

  bool take(std::string_view token) {
    if (!text_.substr(skip_spaces()).starts_with(token)) return false;
    at_ += token.size();
    return true;
  }

  void expect(std::string_view token) {
    if (!take(token)) fail(cat("expected `", token, "`"));
  }

  Expr sum() {
    Expr total = term();
    while (true) {
      if (take("+"))
        total = total + term();
      else if (take("-"))
        total = total - term();
      else
        return total;
    }
  }

  Expr divisor() {
    Expr value = atom();
    if (value.range().max <= 0) fail("a divisor must be positive");
    return value;
  }

  /// With `rounds_up`, the last division is the one of `ceil(a / b)`.
  Expr term(bool rounds_up = false) {
    Expr total = atom();
    while (true) {
      if (take("*")) {
        total = total * atom();
        if (total.operands().size() > most_terms) fail("it has too many terms");
      } else if (take("//") || take("/")) {
        const Expr bottom = divisor();
        total = rounds_up && text_.substr(skip_spaces()).starts_with(')') ? ceil_div(total, bottom)
                                                                          : total / bottom;
      } else if (take("%")) {
        total = total % divisor();
      } else {
        return total;
      }
    }
  }

  Expr atom() {
    if (++depth_ > deepest) fail("it is nested too deeply");
    Expr value = take("-") ? -atom() : take("(") ? closed(sum()) : word();
    --depth_;
    return value;
  }

  Expr closed(Expr value) {
    expect(")");
    return value;
  }

  Expr word() {
    const size_t start = skip_spaces();
    const auto in_word = [](unsigned char letter) {
      return std::isalnum(letter) || letter == '_' || letter > 127;
    };
    while (at_ < text_.size() && in_word(text_[at_])) ++at_;
    const std::string_view name = text_.substr(start, at_ - start);
    if (name.empty()) fail("expected a number or a size");
    if (const auto number = parse_integer(name)) return *number;
    if (name == "ceil" && take("(")) return closed(term(true));
    if ((name == "min" || name == "max") && take("(")) {
      const Expr first = sum();
      expect(",");
      const Expr second = closed(sum());
      return name == "min" ? min(first, second) : max(first, second);
    }
    if (!std::ranges::contains(names_, name)) {
      fail(cat("there is no size `", name, "`", did_you_mean(name, names_)), "unknown-size");
    }
    return size_symbol(std::string(name));
  }

  std::string_view text_;
  const std::vector<std::string>& names_;
  size_t at_ = 0;
  int depth_ = 0;
};

}  // namespace

Result<Expr> parse_expr(std::string_view text, const std::vector<std::string>& size_names) {
  if (std::ranges::contains(size_names, text)) return size_symbol(std::string(text));
  try {
    return ExprParser(text, size_names).whole();
  } catch (const Diagnostic& error) {
    return std::unexpected(error);
  }
}

}  // namespace fusescope
