// Why a condition is in the code. Lowering does not record that, so it is recognized from its form.
#pragma once
#include <string>
#include <vector>

#include "workspace/views/line_owners.h"

namespace fusescope {

/// Sentences about one of the conditions of the `if` on `line`, which `scope` has just entered.
std::vector<std::string> predicate_reasons(const Analysis& analysis, const SharedLoops& loops,
                                           const ListingScope& scope, const SourceLine& line,
                                           const Expr& condition);

}  // namespace fusescope
