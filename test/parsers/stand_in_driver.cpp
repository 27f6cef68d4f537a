// A libcuda.so.1 of a small card that runs nothing, so that the worker can be fed requests without a GPU.
// The variables STAND_IN_* make it another card or driver.
#include "stand_in_driver.h"

#include <cuda.h>

#include <cstdlib>
#include <cstring>
#include <map>
#include <utility>
#include <vector>

namespace {

int setting(const char* name, int otherwise) {
  const char* const text = std::getenv(name);
  return text != nullptr ? static_cast<int>(std::strtol(text, nullptr, 10)) : otherwise;
}

const size_t card_bytes = static_cast<size_t>(setting("STAND_IN_MEGABYTES", 64)) << 20;
std::map<CUdeviceptr, size_t> allocations;
size_t used_bytes = 0;
bool misused = false;

CUresult touch(CUdeviceptr address, size_t bytes) {
  auto found = allocations.upper_bound(address);
  if (found != allocations.begin()) {
    const auto [start, size] = *--found;
    if (bytes <= size && address - start <= size - bytes) return CUDA_SUCCESS;
  }
  misused = true;
  return CUDA_ERROR_INVALID_VALUE;
}

template <class T, class Value>
CUresult answer(T* place, Value value) {
  *place = value;
  return CUDA_SUCCESS;
}

}  // namespace

bool stand_in_driver_was_misused() { return std::exchange(misused, false); }

// NOLINTBEGIN(readability-named-parameter, readability-inconsistent-declaration-parameter-name)
CUresult cuDriverGetVersion(int* version) {
  return answer(version, setting("STAND_IN_VERSION", CUDA_VERSION));
}
CUresult cuGetErrorString(CUresult, const char** text) { return answer(text, "the stand-in refuses"); }
CUresult cuDeviceGetName(char* name, int, CUdevice) { return answer(name, 'S'); }
CUresult cuFuncGetAttribute(int* value, CUfunction_attribute, CUfunction) { return answer(value, 1024); }
CUresult cuEventElapsedTime(float* milliseconds, CUevent, CUevent) { return answer(milliseconds, 1.0F); }
CUresult cuOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, CUfunction, int, size_t) {
  return answer(blocks, 2);
}

CUresult cuOccupancyMaxPotentialClusterSize(int* blocks, CUfunction, const CUlaunchConfig*) {
  return answer(blocks, setting("STAND_IN_CLUSTER", 8));
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute which, CUdevice) {
  const int capability = setting("STAND_IN_CAPABILITY", 90);
  switch (which) {
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: return answer(value, capability / 10);
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: return answer(value, capability % 10);
    case CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR: return answer(value, 1536);
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN: return answer(value, 99 * 1024);
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR: return answer(value, 100 * 1024);
    default: return answer(value, 99);
  }
}

CUresult cuModuleLoadData(CUmodule*, const void* image) {
  const bool is_cubin = std::strncmp(static_cast<const char*>(image), "\177ELF", 4) == 0;
  return is_cubin && setting("STAND_IN_ONLY_PTX", 0) != 0 ? CUDA_ERROR_NO_BINARY_FOR_GPU : CUDA_SUCCESS;
}

CUresult cuMemGetInfo(size_t* free, size_t* total) {
  *free = card_bytes - used_bytes;
  return answer(total, card_bytes);
}

CUresult cuMemAlloc(CUdeviceptr* address, size_t bytes) {
  if (bytes > card_bytes - used_bytes) return CUDA_ERROR_OUT_OF_MEMORY;
  *address = (allocations.empty() ? 0 : allocations.rbegin()->first) + (2 * card_bytes);
  allocations[*address] = bytes;
  used_bytes += bytes;
  return CUDA_SUCCESS;
}

CUresult cuMemFree(CUdeviceptr address) {
  used_bytes -= allocations.extract(address).mapped();
  return CUDA_SUCCESS;
}

CUresult cuMemAllocHost(void** memory, size_t bytes) {
  static std::vector<char> pinned;
  pinned.resize(bytes);
  return answer(memory, pinned.data());
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void*, size_t bytes, CUstream) { return touch(to, bytes); }
CUresult cuMemcpyDtoHAsync(void*, CUdeviceptr from, size_t bytes, CUstream) { return touch(from, bytes); }
CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream) {
  return touch(from, bytes) == CUDA_SUCCESS ? touch(to, bytes) : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuInit(unsigned) { return static_cast<CUresult>(setting("STAND_IN_START", CUDA_SUCCESS)); }
CUresult cuDeviceGet(CUdevice*, int) { return CUDA_SUCCESS; }
CUresult cuDevicePrimaryCtxRetain(CUcontext*, CUdevice) { return CUDA_SUCCESS; }
CUresult cuCtxSetCurrent(CUcontext) { return CUDA_SUCCESS; }
CUresult cuModuleUnload(CUmodule) { return CUDA_SUCCESS; }
CUresult cuModuleGetFunction(CUfunction*, CUmodule, const char*) { return CUDA_SUCCESS; }
CUresult cuFuncSetAttribute(CUfunction, CUfunction_attribute, int) { return CUDA_SUCCESS; }
CUresult cuLaunchKernel(CUfunction, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,
                        CUstream, void**, void**) {
  return CUDA_SUCCESS;
}
CUresult cuLaunchCooperativeKernel(CUfunction, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,
                                   unsigned, CUstream, void**) {
  return CUDA_SUCCESS;
}
CUresult cuStreamCreate(CUstream*, unsigned) { return CUDA_SUCCESS; }
CUresult cuStreamSynchronize(CUstream) { return CUDA_SUCCESS; }
CUresult cuStreamBeginCapture(CUstream, CUstreamCaptureMode) { return CUDA_SUCCESS; }
CUresult cuStreamEndCapture(CUstream, CUgraph*) { return CUDA_SUCCESS; }
CUresult cuGraphInstantiateWithFlags(CUgraphExec*, CUgraph, unsigned long long) { return CUDA_SUCCESS; }
CUresult cuGraphLaunch(CUgraphExec, CUstream) { return CUDA_SUCCESS; }
CUresult cuGraphDestroy(CUgraph) { return CUDA_SUCCESS; }
CUresult cuGraphExecDestroy(CUgraphExec) { return CUDA_SUCCESS; }
CUresult cuEventCreate(CUevent*, unsigned) { return CUDA_SUCCESS; }
CUresult cuEventRecord(CUevent, CUstream) { return CUDA_SUCCESS; }
CUresult cuEventDestroy(CUevent) { return CUDA_SUCCESS; }
CUresult cuTensorMapEncodeTiled(CUtensorMap*, CUtensorMapDataType, cuuint32_t, void*, const cuuint64_t*,
                                const cuuint64_t*, const cuuint32_t*, const cuuint32_t*,
                                CUtensorMapInterleave, CUtensorMapSwizzle, CUtensorMapL2promotion,
                                CUtensorMapFloatOOBfill) {
  return CUDA_SUCCESS;
}
// NOLINTEND(readability-named-parameter, readability-inconsistent-declaration-parameter-name)
