// Sums and products, kept as polynomials over everything else.
#include <algorithm>

#include "algebra/node.h"

namespace fusescope {
namespace {

bool comes_before(const Expr& a, const Expr& b) { return a.hash() < b.hash(); }

Expr monomial(std::vector<Expr> factors) {
  if (factors.empty()) return 1;
  if (factors.size() == 1) return factors.front();
  std::ranges::sort(factors, comes_before);
  return make_node(ExprKind::Product, std::move(factors));
}

SumTerm term_product(const SumTerm& a, const SumTerm& b) {
  const int64_t coefficient = saturating_multiply(a.coefficient, b.coefficient);
  if (a.part.is_constant()) return {coefficient, b.part};
  if (b.part.is_constant()) return {coefficient, a.part};
  std::vector<Expr> factors;
  for (const Expr* part : {&a.part, &b.part}) {
    for (const Expr& factor : factors_of(*part)) factors.push_back(factor);
  }
  return {coefficient, monomial(std::move(factors))};
}

std::vector<SumTerm> expand(const std::vector<SumTerm>& a, const std::vector<SumTerm>& b) {
  std::vector<SumTerm> terms;
  terms.reserve(a.size() * b.size());
  for (const SumTerm& x : a) {
    for (const SumTerm& y : b) terms.push_back(term_product(x, y));
  }
  return terms;
}

void gather_like_terms(std::vector<SumTerm>& terms) {
  std::ranges::sort(terms, comes_before, &SumTerm::part);
  size_t kept = 0;
  for (size_t i = 0; i < terms.size(); ++i) {
    if (kept > 0 && terms[kept - 1].part == terms[i].part) {
      terms[kept - 1].coefficient = saturating_add(terms[kept - 1].coefficient, terms[i].coefficient);
    } else if (kept++ != i) {
      terms[kept - 1] = std::move(terms[i]);
    }
  }
  terms.resize(kept);
  std::erase_if(terms, [](const SumTerm& term) { return term.coefficient == 0; });
}

bool has_terms(const std::vector<SumTerm>& terms, const std::vector<SumTerm>& wanted) {
  return std::ranges::all_of(wanted, [&](const SumTerm& one) {
    return one.part.is_constant() || std::ranges::any_of(terms, [&](const SumTerm& term) {
             return term.coefficient == one.coefficient && term.part == one.part;
           });
  });
}

/// Replaces `scale * before` within `terms` by `scale * after`, if it is there.
bool exchange_terms(std::vector<SumTerm>& terms, const SumTerm& scale, const std::vector<SumTerm>& before,
                    const Expr& after) {
  const std::vector<SumTerm> removed = expand({scale}, before);
  if (!has_terms(terms, removed)) return false;
  for (const SumTerm& term : removed) terms.push_back({saturating_multiply(term.coefficient, -1), term.part});
  for (SumTerm& term : expand({scale}, terms_of(after))) terms.push_back(std::move(term));
  return true;
}

/// `x / d * d + x % d` is `x`, and `x / d % e * d + x % d` is `x % (d * e)`.
bool rejoin_remainder(std::vector<SumTerm>& terms, const SumTerm& term, const Expr& remainder) {
  const Expr& quotient = remainder.node()->quotient;
  if (quotient.is_constant() || terms.size() < 2) return false;
  const SumTerm scale = *term_quotient(term, {1, remainder});
  const Expr& x = remainder.operands()[0];
  const Expr& d = remainder.operands()[1];
  const auto with_upper = [&](const Expr& upper) {
    std::vector<SumTerm> both = expand(terms_of(upper), terms_of(d));
    both.push_back({1, remainder});
    return both;
  };
  if (exchange_terms(terms, scale, with_upper(quotient), x)) return true;
  for (const SumTerm& other : std::vector(terms)) {
    for (const Expr& upper : factors_of(other.part)) {
      if (upper.kind() != ExprKind::Mod || upper.operands()[0] != quotient) continue;
      if (exchange_terms(terms, scale, with_upper(upper), x % (d * upper.operands()[1]))) return true;
    }
  }
  return false;
}

/// `x / d * d` is `x` where `d` is known to divide it.
bool cancel_exact_division(std::vector<SumTerm>& terms, const SumTerm& term, const Expr& quotient) {
  const Expr& x = quotient.operands()[0];
  const Expr& d = quotient.operands()[1];
  if (!d.is_constant() || x.multiple() % d.constant() != 0) return false;
  const SumTerm whole{d.constant(), quotient};
  const auto scale = term_quotient(term, whole);
  return scale && exchange_terms(terms, *scale, {whole}, x);
}

bool undo_one_division(std::vector<SumTerm>& terms) {
  for (size_t i = 0; i < terms.size(); ++i) {
    const auto divides = [](const Expr& factor) {
      return factor.kind() == ExprKind::Mod || factor.kind() == ExprKind::Div;
    };
    if (std::ranges::none_of(factors_of(terms[i].part), divides)) continue;
    const SumTerm term = terms[i];  // A copy, since `terms` may grow.
    for (const Expr& factor : factors_of(term.part)) {
      if (factor.kind() == ExprKind::Mod && rejoin_remainder(terms, term, factor)) return true;
      if (factor.kind() == ExprKind::Div && cancel_exact_division(terms, term, factor)) return true;
    }
  }
  return false;
}

/// The commonest change to a sum, and one that leaves its terms as they are.
Expr with_constant(const Expr& expr, int64_t constant) {
  if (expr.kind() != ExprKind::Sum) {
    return finish_node(
        {.kind = ExprKind::Sum, .constant = constant, .operands = {expr}, .coefficients = {1}});
  }
  const ExprNode& sum = *expr.node();
  if (constant == 0 && sum.coefficients.size() == 1 && sum.coefficients[0] == 1) return sum.operands[0];
  return finish_node({.kind = ExprKind::Sum,
                      .constant = constant,
                      .operands = sum.operands,
                      .coefficients = sum.coefficients});
}

Expr add_scaled(const Expr& a, const Expr& b, int64_t scale) {
  if (b.is(0)) return a;
  if (a.is_constant() && b.is_constant()) {
    return saturating_add(a.constant(), saturating_multiply(b.constant(), scale));
  }
  if (b.is_constant())
    return with_constant(a, saturating_add(a.constant(), saturating_multiply(b.constant(), scale)));
  std::vector<SumTerm> terms = terms_of(a);
  for (SumTerm& term : terms_of(b)) {
    terms.push_back({saturating_multiply(term.coefficient, scale), std::move(term.part)});
  }
  return sum_of(std::move(terms));
}

}  // namespace

std::span<const Expr> factors_of(const Expr& part) {
  if (part.is_constant()) return {};
  return part.kind() == ExprKind::Product ? part.operands() : std::span(&part, 1);
}

std::vector<SumTerm> terms_of(const Expr& expr) {
  if (!expr.is_constant() && expr.kind() != ExprKind::Sum) return {{1, expr}};
  std::vector<SumTerm> terms;
  terms.reserve(expr.operands().size() + 4);
  for (size_t i = 0; i < expr.operands().size(); ++i) {
    terms.push_back({expr.coefficients()[i], expr.operands()[i]});
  }
  if (expr.constant() != 0) terms.push_back({expr.constant(), 1});
  return terms;
}

Expr sum_of(std::vector<SumTerm> terms) {
  gather_like_terms(terms);
  while (undo_one_division(terms)) gather_like_terms(terms);
  if (terms.size() == 1 && terms[0].coefficient == 1) return terms[0].part;
  ExprNode sum{.kind = ExprKind::Sum};
  sum.operands.reserve(terms.size());
  sum.coefficients.reserve(terms.size());
  for (SumTerm& term : terms) {
    if (term.part.is_constant()) {
      sum.constant = term.coefficient;
    } else {
      sum.operands.push_back(std::move(term.part));
      // One that has saturated can still be negated.
      sum.coefficients.push_back(std::max(term.coefficient, -Range::highest));
    }
  }
  return sum.operands.empty() ? Expr(sum.constant) : finish_node(std::move(sum));
}

std::optional<SumTerm> term_quotient(const SumTerm& a, const SumTerm& b) {
  if (a.coefficient == Range::lowest || a.coefficient % b.coefficient != 0) return std::nullopt;
  if (b.part.is_constant()) return SumTerm{a.coefficient / b.coefficient, a.part};
  const auto all = factors_of(a.part);
  std::vector<Expr> left(all.begin(), all.end());
  for (const Expr& factor : factors_of(b.part)) {
    const auto found = std::ranges::find(left, factor);
    if (found == left.end()) return std::nullopt;
    left.erase(found);
  }
  return SumTerm{a.coefficient / b.coefficient, monomial(std::move(left))};
}

Expr operator+(const Expr& a, const Expr& b) { return a.is(0) ? b : add_scaled(a, b, 1); }
Expr operator-(const Expr& a, const Expr& b) { return a == b ? Expr(0) : add_scaled(a, b, -1); }
Expr operator-(const Expr& a) { return add_scaled(0, a, -1); }

Expr operator*(const Expr& a, const Expr& b) {
  if (a.is(1) || b.is(0)) return b;
  if (b.is(1) || a.is(0)) return a;
  if (a.is_constant() && b.is_constant()) return saturating_multiply(a.constant(), b.constant());
  return sum_of(expand(terms_of(a), terms_of(b)));
}

Expr product(std::span<const Expr> factors) {
  Expr total = 1;
  for (const Expr& factor : factors) total = total * factor;
  return total;
}

}  // namespace fusescope
