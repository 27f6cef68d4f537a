#include "launch/bundle.h"

#include <algorithm>

#include "algebra/operation_value.h"
#include "base/archive.h"

namespace fusescope::launch {
namespace {

/// Any change to the fields takes a new number.
constexpr std::string_view heading = "fusescope kernels 001\n";

int64_t value_of(const Term& term, std::span<const int64_t> known, std::span<const int64_t> sizes) {
  const auto at = [&](size_t operand) { return known[term.operands[operand]]; };
  if (term.kind == ExprKind::Symbol) return sizes[term.constant];
  return operation_value(term.kind, term.constant, term.coefficients, term.operands.size(), at);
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
