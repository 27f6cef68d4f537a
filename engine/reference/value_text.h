// Elements in messages, with the fewest digits that read back as the same value.
#pragma once
#include <string>

#include "reference/reference_bounds.h"
#include "tensor/host_tensor.h"

namespace fusescope {

/// The estimate.
std::string element_text(const Bounds& x, DType type);
std::string element_text(const HostTensor& tensor, int64_t offset);
/// For tables and scales: `0.3008`, `1.25e-07`.
std::string rounded_text(double value, int digits);

}  // namespace fusescope
