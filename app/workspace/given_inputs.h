// The user's own data for inputs, which the debugger, the numerics and a what-if take over generated data.
#pragma once
#include <map>
#include <memory>
#include <string>

#include "run/host_tensor.h"

namespace fusescope {

struct GivenInputs {
  struct File {
    std::string path;
    std::shared_ptr<const HostTensor> data;
  };
  std::map<std::string, File, std::less<>> files;  ///< By the input's name.
};

/// A copy, so not for the owner's thread. `inputs` may be null.
inline std::map<std::string, HostTensor, std::less<>> data_of(const GivenInputs* inputs) {
  std::map<std::string, HostTensor, std::less<>> data;
  if (inputs == nullptr) return data;
  for (const auto& [name, file] : inputs->files) data.emplace(name, *file.data);
  return data;
}

}  // namespace fusescope
