// The .npy files of `--input` and `--save`.
#pragma once
#include <string>
#include <vector>

#include "sim/arguments.h"

namespace fusescope::cli {

/// From `x=x.npy`. A file of the wrong shape is refused by its header.
NamedInputs load_inputs(const std::vector<std::string>& assignments, Fusion fusion);
/// Writes FOLDER/NAME.npy, making the folder if need be.
void save_tensor(const std::string& folder, std::string_view name, const HostTensor& tensor);

/// Where `save_tensor` writes.
std::string npy_path(const std::string& folder, std::string_view name);

}  // namespace fusescope::cli
