// Data for results that plain data leave all NaN, 0 or true: of one sign, large, tiny, whole, or with zeros,
// infinities, NaNs and the numbers that the fusion compares with. Which of these suit is found by trying
// seeds.
#pragma once
#include "tensor/generator.h"

namespace fusescope {

/// Changes the plain generators of the fusion's inputs. Indices, and inputs with a `range`, keep theirs.
void vary(std::span<Generator> generators, const Fusion& fusion, uint64_t seed);

}  // namespace fusescope
