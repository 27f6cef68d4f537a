#include "kernel/unrolling.h"

namespace fusescope::ir {
namespace {

constexpr double most_unrolled_statements = 128;

/// Returns the statements in `block` once it is unrolled. The loops around it make `copies` of it.
double limit_unrolling(const Block& block, double copies, UnrollLimits& limits) {
  double statements = 0;
  for (const Statement& statement : block) {
    if (const auto* branch = statement.as<If>()) {
      statements += limit_unrolling(branch->then, copies, limits);
      statements += limit_unrolling(branch->otherwise, copies, limits);
    }
    const auto* loop = statement.as<For>();
    if (loop == nullptr) {
      statements += 1;
      continue;
    }
    double trips = loop->extent.is_constant() ? static_cast<double>(loop->extent.constant()) : 1;
    const bool asked = loop->type == Parallel::Unroll;
    const double body = limit_unrolling(loop->body, asked ? copies * trips : copies, limits);
    if (!asked && trips > 1 && copies * trips * body > most_unrolled_statements) {
      trips = limits[loop] = copies * partial_unroll * body > most_unrolled_statements ? 1 : partial_unroll;
    }
    statements += trips * body;
  }
  return statements;
}

}  // namespace

UnrollLimits unroll_limits(const Block& body) {
  UnrollLimits limits;
  limit_unrolling(body, 1, limits);
  return limits;
}

}  // namespace fusescope::ir
