// Tells an index that only generated data put out of range from one that is the kernel's or the user's fault.
#pragma once
#include <optional>
#include <set>
#include <stop_token>

#include "reference/reference.h"

namespace fusescope {

/// Why these inputs can check nothing, if the reference too finds an index out of range, and it is computed
/// from an input that has no `range` and is not among `given`.
std::optional<Diagnostic> unfit_generated_index(const Fusion& fusion, Reference& reference,
                                                const std::set<TensorId>& given, const std::stop_token& stop);

}  // namespace fusescope
