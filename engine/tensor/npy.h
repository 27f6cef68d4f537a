// NumPy's .npy files.
#pragma once
#include <functional>
#include <string>
#include <string_view>

#include "base/diagnostic.h"
#include "tensor/host_tensor.h"

namespace fusescope {

/// Reads versions 1 to 3, in either order and endianness. Integer types that fusions lack are widened.
/// `fit_input` then gives the result an input's type and strides.
Result<HostTensor> parse_npy(std::string_view bytes);
/// `check` sees the header's shape, and may refuse the file before any data is read.
using ShapeCheck = std::function<Result<void>(const std::vector<int64_t>& shape)>;
Result<HostTensor> load_npy(const std::string& path, const ShapeCheck& check = {});

/// Row-major and little-endian. bf16 and fp8, which NumPy lacks, become float32.
std::string to_npy(const HostTensor& tensor);
Result<void> save_npy(const std::string& path, const HostTensor& tensor);

}  // namespace fusescope
