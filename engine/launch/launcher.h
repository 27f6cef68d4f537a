// Runs a bundle in the caller's process, on the caller's stream and with the caller's memory.
#pragma once
#include <cuda.h>

#include <stdexcept>

#include "launch/bundle.h"

// clang-format off
#define FUSESCOPE_LAUNCH_FUNCTIONS(X)                                                                       \
  X(cuGetErrorString) X(cuDeviceGetAttribute) X(cuDevicePrimaryCtxRetain) X(cuCtxGetCurrent)                \
  X(cuCtxSetCurrent) X(cuLibraryLoadData) X(cuLibraryGetKernel) X(cuKernelSetAttribute)                     \
  X(cuLaunchKernel) X(cuLaunchCooperativeKernel) X(cuTensorMapEncodeTiled) X(cuMemsetD8Async)               \
  X(cuMemcpyDtoHAsync) X(cuStreamSynchronize) X(cuStreamIsCapturing) X(cuEventCreate) X(cuEventRecord)      \
  X(cuEventElapsedTime) X(cuEventDestroy)
// clang-format on

namespace fusescope::launch {

struct DriverError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// The functions of libcuda.
struct Cuda {
  // NOLINTNEXTLINE(bugprone-macro-parentheses): the name is declared here.
#define FUSESCOPE_DECLARE(name) decltype(&::name) name = nullptr;
  FUSESCOPE_LAUNCH_FUNCTIONS(FUSESCOPE_DECLARE)
#undef FUSESCOPE_DECLARE

  /// The installed driver's, opened at the first call.
  static const Cuda& installed();
  void check(CUresult result) const;
};

/// Where one call gets its memory.
class Allocator {
 public:
  virtual ~Allocator() = default;
  /// `values` are those of the bundle's terms.
  virtual CUdeviceptr allocate(size_t buffer, std::span<const int64_t> values) = 0;
  /// The kernels that use it are queued, and have not run yet.
  virtual void release(size_t buffer) = 0;
};

/// One call. `addresses` has an entry for each buffer, of which the caller fills those of the inputs.
struct Call {
  std::vector<int64_t> values;
  std::vector<CUdeviceptr> addresses;
  CUstream stream = nullptr;
  bool has_status = false;                 ///< Without one, a bad index asserts on the device.
  std::vector<float>* times_us = nullptr;  ///< If given, the call waits, and this gets each kernel's time.
};

/// Safe to share between threads. Its code stays loaded for good, since a CUDA graph may have recorded it.
class Launcher {
 public:
  Launcher(const Cuda& cuda, Bundle bundle, int device);

  [[nodiscard]] const Bundle& bundle() const { return bundle_; }
  [[nodiscard]] bool takes_sizes(const Call& call) const;
  [[nodiscard]] bool takes_addresses(const Call& call) const;
  /// Whether a kernel may raise a report, and the stream can be waited for.
  [[nodiscard]] bool can_report(CUstream stream) const;
  /// Each buffer is allocated before its first kernel, and a temporary released after its last.
  void queue(Call& call, Allocator& allocator) const;
  /// Waits for a call that `has_status`. Null if no kernel has raised a report.
  [[nodiscard]] const std::string* report(const Call& call) const;

 private:
  struct Kernel {
    CUfunction function = nullptr;
    std::vector<size_t> first_used;
    std::vector<size_t> last_used;
  };

  void load();
  void plan_lifetimes();
  void ensure_context() const;
  void allocate(size_t buffer, Call& call, Allocator& allocator) const;
  void start(size_t kernel, const Call& call) const;
  [[nodiscard]] CUtensorMap tensor_map(const Bundle::Argument& map, const Call& call) const;

  const Cuda& cuda_;
  Bundle bundle_;
  int device_;
  CUcontext primary_ = nullptr;
  std::vector<Kernel> kernels_;
  std::vector<size_t> unused_;  ///< Outputs that no kernel writes, since they are empty.
  std::optional<size_t> status_;
};

}  // namespace fusescope::launch
