// The running maximum of some terms, with the sum of their exponentials against it.
//
// The sum is kept against the maximum rounded up to a whole number. Each rescaling then shrinks it by e or
// more, so the errors of earlier ones fade, where those of a slowly rising maximum would pile up.
#pragma once
#include "lower/emit/reducer.h"

namespace fusescope::lowering {

/// Takes `count` terms with one rescaling. Each must be cheap to mention twice; -inf adds nothing.
void add_online_terms(Code& code, const Reducer& reducer, std::span<const ir::Element> state,
                      const Expr& count, const std::function<ir::Value(const Expr&)>& term);

void join_online(Code& code, const Reducer& reducer, std::span<const ir::Element> state,
                 std::span<const ir::Value> other);

/// The sum against the maximum itself. As in two passes, it is NaN where that is infinite.
ir::Value finished_online_sum(const Reducer& reducer, std::span<const ir::Value> state, const Expr& count);

}  // namespace fusescope::lowering
