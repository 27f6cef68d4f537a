#include "cli/npy_files.h"

#include <filesystem>

#include "base/text.h"
#include "cli/terminal.h"
#include "tensor/npy.h"

namespace fusescope::cli {
namespace {

/// A tensor's name is the user's text, and must not lead out of the folder.
std::string npy_name(std::string_view tensor) {
  std::string name;
  for (const char letter : tensor) {
    name += letter == '/' ? "%2F" : letter == '%' ? "%25" : letter == '\0' ? "%00" : std::string(1, letter);
  }
  return name + ".npy";
}

}  // namespace

NamedInputs load_inputs(const std::vector<std::string>& assignments, Fusion fusion) {
  NamedInputs inputs;
  // Scalars first, since they may be sizes of the others.
  for (const bool scalars : {true, false}) {
    for (const std::string& assignment : assignments) {
      const auto [name, path] = split_assignment("--input", assignment, "x=x.npy");
      const TensorId input = or_fail(find_input(fusion, name));
      Tensor& declared = fusion.tensors[input];
      if (declared.is_scalar() != scalars) continue;
      if (inputs.contains(name))
        fail({.code = "bad-argument", .message = cat("the input `", name, "` is given twice")});
      const HostTensor& data = inputs[name] = or_fail(load_npy(
          path, [&](const std::vector<int64_t>& shape) { return check_input_shape(fusion, input, shape); }));
      if (!scalars || !is_integer(declared.dtype)) continue;
      declared.value = or_fail(fit_input(fusion, input, data)).integer(0);
      or_fail(check_sizes(fusion));
    }
  }
  return inputs;
}

std::string npy_path(const std::string& folder, std::string_view name) {
  return std::filesystem::path(folder) / npy_name(name);
}

void save_tensor(const std::string& folder, std::string_view name, const HostTensor& tensor) {
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  if (error)
    fail(
        {.code = "cannot-write", .message = cat("cannot make the folder `", folder, "`: ", error.message())});
  or_fail(save_npy(npy_path(folder, name), tensor));
}

}  // namespace fusescope::cli
