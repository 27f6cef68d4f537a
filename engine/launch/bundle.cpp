#include "launch/bundle.h"

#include <algorithm>

#include "algebra/node.h"
#include "base/archive.h"

namespace fusescope::launch {
namespace {

/// Any change to the fields takes a new number.
constexpr std::string_view heading = "fusescope kernels 001\n";

int64_t value_of(const Term& term, std::span<const int64_t> known, std::span<const int64_t> sizes) {
  const auto at = [&](size_t operand) { return known[term.operands[operand]]; };
  const auto holds = [&](TermId condition) { return known[condition] != 0; };
  int64_t total = term.constant;
  switch (term.kind) {
    case ExprKind::Constant: return total;
    case ExprKind::Symbol: return sizes[term.constant];
    case ExprKind::Sum:
      for (size_t k = 0; k < term.operands.size(); ++k)
        total = saturating_add(total, saturating_multiply(term.coefficients[k], at(k)));
      return total;
    case ExprKind::Product:
      total = 1;
      for (const TermId factor : term.operands) total = saturating_multiply(total, known[factor]);
      return total;
    case ExprKind::Div: return floor_quotient(at(0), at(1));
    case ExprKind::Mod: return floor_remainder(at(0), at(1));
    case ExprKind::Min: return std::min(at(0), at(1));
    case ExprKind::Max: return std::max(at(0), at(1));
    case ExprKind::Xor: return at(0) ^ at(1);
    case ExprKind::Pow2: return int64_t{1} << std::clamp<int64_t>(at(0), 0, 62);
    case ExprKind::Select: return at(0) != 0 ? at(1) : at(2);
    case ExprKind::NonNegative: return at(0) >= 0;
    case ExprKind::Zero: return at(0) == 0;
    case ExprKind::NonZero: return at(0) != 0;
    case ExprKind::And: return std::ranges::all_of(term.operands, holds);
    case ExprKind::Or: break;
  }
  return std::ranges::any_of(term.operands, holds);
}

}  // namespace

std::vector<int64_t> evaluate_terms(std::span<const Term> terms, std::span<const int64_t> sizes) {
  std::vector<int64_t> values(terms.size());
  for (size_t at = 0; at < terms.size(); ++at) values[at] = value_of(terms[at], values, sizes);
  return values;
}

std::string encode(Bundle bundle) {
  archive::Writer writer{std::string(heading)};
  transfer(writer, bundle);
  return std::move(writer.text);
}

std::optional<Bundle> decode(std::string_view bytes) {
  if (!bytes.starts_with(heading)) return std::nullopt;
  archive::Reader reader{bytes.substr(heading.size())};
  Bundle bundle;
  transfer(reader, bundle);
  if (!reader.good || !reader.rest.empty()) return std::nullopt;
  return bundle;
}

}  // namespace fusescope::launch
