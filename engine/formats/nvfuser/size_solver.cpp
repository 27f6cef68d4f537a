#include "formats/nvfuser/size_solver.h"

#include <algorithm>
#include <tuple>

#include "base/text.h"

namespace fusescope::nvfuser {
namespace {

constexpr int64_t first_guess = 128;

/// Nothing for a sum of several terms.
std::optional<std::vector<Expr>> factors_of(const Expr& expr) {
  const std::vector<SumTerm> terms = terms_of(expr);
  if (terms.size() != 1) return std::nullopt;
  const auto& [coefficient, part] = terms.front();
  std::vector<Expr> factors = {part};
  if (part.kind() == ExprKind::Product) factors.assign(part.operands().begin(), part.operands().end());
  factors.emplace_back(coefficient);
  std::erase(factors, Expr(1));
  return factors;
}

}  // namespace

Expr SizeSolver::fresh(int64_t value, Source source) {
  const std::string name = cat("__", variables_.size());
  values_[name] = value;
  return variables_.emplace_back(size_symbol(name), source).symbol;
}

Expr SizeSolver::guessed() {
  if (guessed_.size() == guesses_.size()) guesses_.push_back(first_guess);
  return guessed_.emplace_back(fresh(guesses_[guessed_.size()], Source::Argument));
}

Expr SizeSolver::bound(int64_t value) {
  if (value <= 1) return value;
  if (!bounds_.contains(value)) bounds_[value] = fresh(value, Source::Literal);
  return bounds_[value];
}

size_t SizeSolver::number_of(const Expr& symbol) const {
  return *parse_integer(symbol.symbol().name.substr(2));
}

Expr SizeSolver::resolved(const Expr& expr) const {
  return substitute(expr, [&](const Symbol& symbol) {
    return variables_[number_of(Expr(symbol))].definition.transform(
        [&](const Expr& by) { return resolved(by); });
  });
}

void SizeSolver::unify(const Expr& a, const Expr& b) {
  if (value(a) != value(b)) return guess_again(resolved(a - b));
  // Each turn removes a symbol, or puts one of a smaller value in its place.
  while (true) {
    const Expr difference = resolved(a) - resolved(b);
    if (difference.is_constant()) return;
    if (solve_sum(difference) || solve_products(resolved(a), resolved(b))) continue;
    const Expr last = symbols_in(difference).back();
    variables_[number_of(last)].definition = value(last);
  }
}

bool SizeSolver::solve_sum(const Expr& difference) {
  const std::vector<SumTerm> terms = terms_of(difference);
  std::optional<std::tuple<bool, Source, size_t>> best;
  Expr definition;
  for (const SumTerm& term : terms) {
    if (term.part.kind() != ExprKind::Symbol || std::abs(term.coefficient) != 1) continue;
    const Expr rest = (term.value() - difference) * term.coefficient;
    if (mentions(rest, term.part)) continue;
    // An extent that is a difference would go negative at smaller sizes.
    const bool only_adds =
        std::ranges::all_of(terms_of(rest), [](const SumTerm& one) { return one.coefficient > 0; });
    const std::tuple rank(only_adds, variables_[number_of(term.part)].source, number_of(term.part));
    if (best && rank < *best) continue;
    best = rank;
    definition = rest;
  }
  if (best) variables_[std::get<size_t>(*best)].definition = definition;
  return best.has_value();
}

bool SizeSolver::solve_products(const Expr& a, const Expr& b) {
  std::optional<std::vector<Expr>> left = factors_of(a);
  std::optional<std::vector<Expr>> right = factors_of(b);
  if (!left || !right || value(a) == 0) return false;
  std::erase_if(*left, [&](const Expr& factor) {
    const auto twin = std::ranges::find(*right, factor);
    if (twin == right->end()) return false;
    right->erase(twin);
    return true;
  });
  // A symbol takes the other side's factor that leaves the least of it.
  std::optional<std::pair<Expr, Expr>> best;
  const auto quotient = [&](const std::pair<Expr, Expr>& pair) {
    return value(pair.first) / value(pair.second);
  };
  const auto consider = [&](const Expr& whole, const Expr& factor) {
    if (whole.kind() != ExprKind::Symbol || value(factor) <= 1 || value(whole) % value(factor) != 0 ||
        mentions(factor, whole))
      return;
    if (!best || quotient({whole, factor}) < quotient(*best)) best = {whole, factor};
  };
  for (const Expr& one : *left) {
    for (const Expr& other : *right) {
      consider(other, one);
      consider(one, other);
    }
  }
  if (!best) return false;
  const Expr rest = quotient(*best) == 1 ? 1 : fresh(quotient(*best), Source::Literal);
  variables_[number_of(best->first)].definition = best->second * rest;
  return true;
}

void SizeSolver::guess_again(const Expr& difference) const {
  std::vector<Expr> open;
  for (const Expr& guess : guessed_) {
    const Expr symbol = resolved(guess);
    if (symbol.kind() == ExprKind::Symbol && value(symbol) == first_guess && mentions(difference, symbol) &&
        !std::ranges::contains(open, symbol))
      open.push_back(symbol);
  }
  if (open.empty()) return;
  // The last one is solved for, with the others as they are if that divides, and smaller if not.
  SizeValues tried = values_;
  int64_t& sought = tried[open.back().symbol().name];
  for (int64_t others = first_guess; others >= 1; --others) {
    for (const Expr& symbol : open) tried[symbol.symbol().name] = others;
    sought = 0;
    const int64_t at_zero = evaluate(difference, tried);
    sought = 1;
    const int64_t slope = evaluate(difference, tried) - at_zero;
    sought = slope == 0 ? -1 : -at_zero / slope;
    if (sought < 0 || evaluate(difference, tried) != 0) continue;
    Guesses better = guesses_;
    for (size_t k = 0; k < guessed_.size(); ++k) better[k] = evaluate(resolved(guessed_[k]), tried);
    throw BetterGuesses(std::move(better));
  }
}

}  // namespace fusescope::nvfuser
