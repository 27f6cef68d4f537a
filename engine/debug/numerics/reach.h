// Which elements the outputs depend on. Private to the numerics.
#pragma once
#include "debug/numerics/numerics.h"
#include "reference/evaluator.h"

namespace fusescope::numerics {

/// For each element, by row-major index, how far it gets. All tensors are pinned in `evaluator`.
Table<TensorId, std::vector<Reach>> reaches_of(const Numerics& numerics, reference::Evaluator& evaluator);

}  // namespace fusescope::numerics
