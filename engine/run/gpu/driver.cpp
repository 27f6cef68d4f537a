#include "run/gpu/driver.h"

#include <dlfcn.h>

#include <algorithm>

#include "base/text.h"
#include "target/target.h"

namespace fusescope::gpu {
namespace {

std::string version_text(int version) { return cat(version / 1000, ".", version % 1000 / 10); }

}  // namespace

Driver::Driver() {
  load();
  CUdevice device = 0;
  CUcontext context = nullptr;
  check(cuInit(0), Trouble::NoGpu);
  check(cuDeviceGet(&device, 0), Trouble::NoGpu);
  check(cuDevicePrimaryCtxRetain(&context, device), Trouble::NoGpu);
  check(cuCtxSetCurrent(context), Trouble::NoGpu);
  check(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING), Trouble::NoGpu);
  describe(device);
}

void Driver::load() {
  void* const library = dlopen("libcuda.so.1", RTLD_NOW);
  if (library == nullptr) throw Failure{Trouble::NoGpu, "the NVIDIA driver (libcuda.so.1) is not installed"};
  bool complete = true;
  // cuda.h defines many names as macros for their newest version, so each is expanded before it is quoted.
#define FUSESCOPE_QUOTE(text) #text
#define FUSESCOPE_LOAD(name)                                                        \
  (name) = reinterpret_cast<decltype(name)>(dlsym(library, FUSESCOPE_QUOTE(name))); \
  complete = complete && (name) != nullptr;
  FUSESCOPE_DRIVER_FUNCTIONS(FUSESCOPE_LOAD)
#undef FUSESCOPE_LOAD
#undef FUSESCOPE_QUOTE
  int version = 0;
  if (cuDriverGetVersion != nullptr) cuDriverGetVersion(&version);
  constexpr int needed = CUDA_VERSION / 1000 * 1000;
  if (!complete || version < needed) {
    throw Failure{Trouble::NoGpu, cat("the driver supports CUDA ", version_text(version),
                                      ", and the kernels need ", version_text(needed))};
  }
  card.driver_version = version;
}

void Driver::describe(CUdevice device) {
  const auto attribute = [&](CUdevice_attribute which) -> int64_t {
    int value = 0;
    check(cuDeviceGetAttribute(&value, which, device), Trouble::NoGpu);
    return value;
  };
  std::array<char, 256> name{};
  size_t free = 0;
  size_t total = 0;
  check(cuDeviceGetName(name.data(), name.size(), device), Trouble::NoGpu);
  check(cuMemGetInfo(&free, &total), Trouble::NoGpu);
  card.name = name.data();
  card.capability = attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) * 10 +
                    attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
  card.multiprocessors = attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
  card.threads_per_multiprocessor = attribute(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR);
  card.blocks_per_multiprocessor = attribute(CU_DEVICE_ATTRIBUTE_MAX_BLOCKS_PER_MULTIPROCESSOR);
  card.shared_per_block = attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN);
  card.shared_per_multiprocessor = attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR);
  card.memory_bytes = static_cast<int64_t>(total);
  card.l2_bytes = attribute(CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE);
  // The clock is in kHz and the bus in bits, with two transfers a cycle.
  card.peak_bytes_per_second = attribute(CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE) * 1000 * 2 *
                               attribute(CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH) / 8;
  const int64_t f32_lanes = card.capability <= 80 ? 64 : 128;
  card.peak_flops = attribute(CU_DEVICE_ATTRIBUTE_CLOCK_RATE) * 1000 * 2 * f32_lanes * card.multiprocessors;
  const Target& oldest = known_targets().front();
  if (card.capability < oldest.capability) {
    throw Failure{Trouble::NoGpu,
                  cat("the ", card.name, " is sm_", card.capability, ", older than ", oldest.name)};
  }
}

void Driver::check(CUresult result, Trouble trouble, int64_t launch) const {
  if (result == CUDA_SUCCESS) return;
  const char* text = nullptr;
  cuGetErrorString(result, &text);
  if (result == CUDA_ERROR_OUT_OF_MEMORY && trouble != Trouble::NoGpu) trouble = Trouble::Memory;
  throw Failure{trouble, text != nullptr ? text : cat("CUDA error ", static_cast<int>(result)), launch};
}

DeviceMemory allocate(const Driver& driver, int64_t bytes) {
  DeviceMemory memory(driver.cuMemFree);
  const CUresult result = driver.cuMemAlloc(&memory.handle, std::max<int64_t>(bytes, 1));
  if (result == CUDA_ERROR_OUT_OF_MEMORY)
    throw Failure{Trouble::Memory, cat("a buffer of ", byte_count(bytes), " does not fit")};
  driver.check(result);
  return memory;
}

}  // namespace fusescope::gpu
