#pragma once
#include <span>
#include <string>
#include <vector>

#include "gpu/driver.h"

namespace fusescope::gpu {

/// The launches of one job, loaded on the GPU and known to fit it.
class Kernels {
 public:
  Kernels(const Driver& driver, const std::string& cubin, std::vector<Launch> launches);

  [[nodiscard]] size_t size() const { return launches_.size(); }
  /// Queues one launch. `buffers` has the address of each buffer of the job.
  void launch(size_t which, std::span<const CUdeviceptr> buffers) const;

 private:
  void prepare(size_t which);

  const Driver& driver_;
  Owned<CUmodule> module_;
  std::vector<Launch> launches_;
  std::vector<CUfunction> functions_;
};

}  // namespace fusescope::gpu
