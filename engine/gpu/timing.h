// Measuring kernels with their inputs out of the L2 cache and without the gaps between launches.
#pragma once
#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "gpu/kernels.h"

namespace fusescope::gpu {

class Timer {
 public:
  explicit Timer(const Driver& driver) : driver_(driver) {}

  /// The microseconds that each of `count` rounds of `work` took on the GPU. `before` is not counted.
  std::vector<double> sample(int count, const std::function<void()>& work,
                             const std::function<void()>& before = {}, int64_t launch = -1) const;

  /// `first_run` has the microseconds that each launch took once, on `buffers`.
  Timed time(const Job& job, const Kernels& kernels, std::span<const CUdeviceptr> buffers,
             const std::vector<double>& first_run);

 private:
  struct Rotation;
  [[nodiscard]] int64_t cache_defeating_bytes() const;
  [[nodiscard]] Rotation rotate(const Job& job, std::span<const CUdeviceptr> buffers,
                                int64_t most_sets) const;
  std::vector<double> time_launches(const Kernels& kernels, size_t first, size_t count,
                                    const Rotation& rotation, double expected_us, double budget_us);
  void evict_cache();

  const Driver& driver_;
  std::optional<Kernels> evictor_;
  std::optional<DeviceMemory> evicting_memory_;
};

}  // namespace fusescope::gpu
