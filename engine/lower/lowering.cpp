#include "lower/lowering.h"

#include <algorithm>

#include "algebra/bounds.h"
#include "base/text.h"
#include "schedule/step.h"

namespace fusescope::lowering {

Expr Lowering::refine(const Expr& expr, std::span<const Expr> roots) const {
  if (expr.is_constant()) return expr;
  return substitute(expr, [&](const Symbol& symbol) -> std::optional<Expr> {
    if (const auto root = symbol_number(symbol, SymbolUse::Root)) return roots[*root];
    if (symbol.kind == SymbolKind::Size || symbol.kind == SymbolKind::Launch) return assumed.at(symbol.id);
    if (!symbol_number(symbol, SymbolUse::Lookup)) return std::nullopt;
    Symbol lookup = symbol;
    lookup.extent = refine(*symbol.extent);
    return Expr(std::move(lookup));
  });
}

std::vector<Expr> Lowering::refine(std::span<const Expr> exprs, std::span<const Expr> roots) const {
  std::vector<Expr> refined;
  refined.reserve(exprs.size());
  for (const Expr& expr : exprs) refined.push_back(refine(expr, roots));
  return refined;
}

Origin Lowering::origin_of(StageId stage, AxisId running_axis) const {
  const Stage& declared = schedule.stages[stage];
  Origin origin{.tensor = declared.tensor(), .step = declared.step, .pass = pass};
  if (running_axis) origin.axis = nest.stages[stage].domain.own[running_axis];
  if (origin.axis)
    origin.step =
        std::max(declared.domain.axes[origin.axis].step, declared.domain.axes[origin.axis].parallel_step);
  return origin;
}

std::string Lowering::quoted(StageId stage) const { return cat('`', schedule.name_of(stage), '`'); }
std::string Lowering::word(StageId stage) const { return step_word(schedule.name_of(stage)); }

void Lowering::require(const Expr& condition, std::string_view reason, bool is_limit) {
  const auto covers_it = [&](const ir::Requirement& other) { return implies(other.condition, condition); };
  if (condition.is_constant() || std::ranges::any_of(program.requirements, covers_it)) return;
  program.requirements.push_back({condition, std::string(reason), is_limit});
}

void Lowering::problem(std::string_view code, std::string message, std::vector<Origin> highlights,
                       std::vector<Fix> fixes) {
  if (std::ranges::contains(result.problems, message, &Diagnostic::message)) return;
  result.problems.push_back({.severity = Severity::Problem,
                             .code = std::string(code),
                             .message = std::move(message),
                             .highlights = std::move(highlights),
                             .fixes = std::move(fixes)});
}

void Lowering::note(std::string_view code, std::string message, const Origin& origin,
                    std::vector<Fix> fixes) {
  if (std::ranges::contains(result.notes, message, &Diagnostic::message)) return;
  result.notes.push_back({.severity = Severity::Note,
                          .code = std::string(code),
                          .message = std::move(message),
                          .highlights = {origin},
                          .fixes = std::move(fixes)});
}

Flat position_in(const Lowering& lowering, int kernel, Dimensions dimensions) {
  using enum Parallel;
  Flat flat;
  for (const Parallel type : {BIDz, BIDy, BIDx, TIDz, TIDy, TIDx}) {
    if (!dimensions.has(type)) continue;
    flat.append(lowering.kernels[kernel].index[index_of(type)],
                lowering.program.kernels[kernel].launch[index_of(type)]);
  }
  return flat;
}

std::vector<Fix> specialize_fix(const Expr& expr, std::string why) {
  std::vector<std::string> names;
  for (const Expr& symbol : symbols_in(expr)) {
    if (symbol.symbol().kind == SymbolKind::Size) names.push_back(step_word(symbol.symbol().name));
  }
  if (names.empty()) return {};
  std::ranges::sort(names);
  return {{cat("specialize ", join(names, " ")), std::move(why)}};
}

}  // namespace fusescope::lowering
