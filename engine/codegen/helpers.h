// The types and small functions that generated CUDA brings along, in place of CUDA's slow headers.
#pragma once
#include <optional>
#include <string>
#include <string_view>

namespace fusescope::cuda {

bool is_helper(std::string_view name);

/// The definitions of the helpers that `source` names, and of those that they name. Each is written for
/// `capability`; with none, each keeps its tests of __CUDA_ARCH__.
std::string helpers_for(std::string_view source, std::optional<int> capability);

}  // namespace fusescope::cuda
