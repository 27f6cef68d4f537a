// Quotients and remainders. Most of what makes indices short is here.
#include <algorithm>
#include <numeric>

#include "algebra/bounds.h"
#include "algebra/node.h"

namespace fusescope {
namespace {

struct Divided {
  Expr quotient;
  Expr rest;
};

/// `x = quotient * d + rest`, with the terms that `d` visibly divides moved into `quotient`.
Divided take_out_multiples(const Expr& x, const Expr& d) {
  const std::vector<SumTerm> divisor = terms_of(d);
  const SumTerm& lead = divisor.front();
  std::vector<SumTerm> taken;
  for (const SumTerm& term : terms_of(x)) {
    if (const auto part = term_quotient(term, lead)) {
      taken.push_back(*part);
    } else if (d.is_constant() && term.part.is_constant()) {
      taken.push_back({floor_quotient(term.coefficient, d.constant()), 1});
    }
  }
  if (taken.empty()) return {0, x};
  const Expr quotient = sum_of(std::move(taken));
  const Expr rest = x - quotient * d;
  // A sum as divisor must have taken terms away, not added some.
  if (divisor.size() > 1 && rest.operands().size() >= x.operands().size()) return {0, x};
  // `ceil(a / b)` stays as it is written, and nothing is made negative, which C divides differently.
  const bool is_ceiling = !d.is_constant() && quotient.is_constant() && !rest.is(0);
  if (is_ceiling || (rest.range().min < 0 && x.range().min >= 0 && !is_nonnegative(rest))) return {0, x};
  return {quotient, rest};
}

SumTerm common_factor(const SumTerm& a, const SumTerm& b) {
  SumTerm common{std::gcd(a.coefficient, b.coefficient), 1};
  for (const Expr& factor : factors_of(a.part)) {
    const SumTerm more{1, common.part * factor};
    if (factors_of(more.part).size() > factors_of(common.part).size() && term_quotient(b, more)) {
      common.part = more.part;
    }
  }
  return common;
}

/// The greatest factor that every term of both shows.
Expr visible_common_factor(const Expr& x, const Expr& d) {
  const std::vector<SumTerm> divisor = terms_of(d);
  SumTerm common = divisor.front();
  for (const SumTerm& term : divisor) common = common_factor(common, term);
  for (const SumTerm& term : terms_of(x)) common = common_factor(common, term);
  return common.part.range().min >= 0 ? common.value() : Expr(1);
}

/// Finds a part of `x` too fine to change `x / d`: the `v` of `(8 * i + v) / 64` for `v` below 8.
std::optional<Grained> split_off_fine_part(const Expr& x, const Expr& d) {
  if (x.kind() != ExprKind::Sum) return std::nullopt;
  const std::vector<SumTerm> divisor = terms_of(d);
  for (const SumTerm& term : terms_of(x)) {
    std::vector<SumTerm> grains{{std::gcd(term.value().multiple(), d.multiple()), 1}};
    if (divisor.size() == 1 && !d.is_constant()) grains.push_back(common_factor(term, divisor.front()));
    for (const SumTerm& grain : grains) {
      if (grain.value().is(1)) continue;
      auto parts = split_at_grain(x, grain);
      if (parts && !parts->fine.is(0) && !parts->coarse.is_constant()) return parts;
    }
  }
  return std::nullopt;
}

/// The quotient, where every value of `x` has the same one.
std::optional<int64_t> only_quotient(const Expr& x, const Expr& d) {
  const Range range = x.range();
  if (d.is_constant()) {
    const int64_t least = floor_quotient(range.min, d.constant());
    if (least == floor_quotient(range.max, d.constant())) return least;
    if (range.max != Range::highest) return std::nullopt;
  }
  if (is_nonnegative(x) && is_nonnegative(d - x - 1)) return 0;
  return std::nullopt;
}

bool is_known_multiple(const Expr& x, const Expr& d) {
  return d.is_constant() && x.multiple() % d.constant() == 0;
}

}  // namespace

std::optional<Expr> exact_quotient(const Expr& a, const Expr& b) {
  if (b.is(0)) return std::nullopt;
  Divided divided = take_out_multiples(a, b);
  return divided.rest.is(0) ? std::optional(std::move(divided.quotient)) : std::nullopt;
}

std::optional<Grained> split_at_grain(const Expr& x, const SumTerm& grain) {
  const Expr size = grain.value();
  std::vector<SumTerm> fine_terms;
  for (SumTerm& term : terms_of(x)) {
    const bool coarse =
        size.is_constant()
            ? saturating_multiply(term.coefficient, term.part.multiple()) % size.constant() == 0
            : term_quotient(term, grain).has_value();
    if (!coarse) fine_terms.push_back(std::move(term));
  }
  const Expr small = sum_of(std::move(fine_terms));
  const auto steps = only_quotient(small, size);
  if (!steps) return std::nullopt;
  const Expr fine = small - size * *steps;
  return Grained{x - fine, fine};
}

Expr operator/(const Expr& a, const Expr& b) {
  if (b.is(1)) return a;
  if (a.is(0) || b.range().max <= 0) return 0;
  if (const auto only = only_quotient(a, b)) return *only;
  if (const Divided divided = take_out_multiples(a, b); !divided.quotient.is(0)) {
    return divided.quotient + divided.rest / b;
  }
  if (const auto parts = split_off_fine_part(a, b)) return parts->coarse / b;
  if (const Expr common = visible_common_factor(a, b); !common.is(1)) {
    const auto top = exact_quotient(a, common);
    const auto bottom = exact_quotient(b, common);
    if (top && bottom) return *top / *bottom;
  }
  // (x / d + c) / b is (x + c * d) / (d * b).
  const Expr bare = a.kind() == ExprKind::Sum ? a - a.constant() : a;
  if (bare.kind() == ExprKind::Div) {
    const Expr& d = bare.operands()[1];
    return (bare.operands()[0] + d * a.constant()) / (d * b);
  }
  if (a.kind() == ExprKind::Mod) {
    if (const auto times = exact_quotient(a.operands()[1], b)) return a.operands()[0] / b % *times;
  }
  return make_node(ExprKind::Div, {a, b});
}

Expr operator%(const Expr& a, const Expr& b) {
  if (a.is(0) || b.range().max <= 1 || is_known_multiple(a, b)) return 0;
  if (const auto only = only_quotient(a, b)) return a - b * *only;
  if (const Divided divided = take_out_multiples(a, b); !divided.quotient.is(0)) return divided.rest % b;
  if (const auto parts = split_off_fine_part(a, b)) return parts->coarse % b + parts->fine;
  if (const Expr common = visible_common_factor(a, b); !common.is(1)) {
    const auto top = exact_quotient(a, common);
    const auto bottom = exact_quotient(b, common);
    if (top && bottom) return *top % *bottom * common;
  }
  if (a.kind() == ExprKind::Mod && exact_quotient(a.operands()[1], b)) return a.operands()[0] % b;
  return finish_node({.kind = ExprKind::Mod, .operands = {a, b}, .quotient = a / b});
}

Expr ceil_div(const Expr& a, const Expr& b) {
  if (const auto exact = exact_quotient(a, b)) return *exact;
  return (a + b - 1) / b;
}

}  // namespace fusescope
