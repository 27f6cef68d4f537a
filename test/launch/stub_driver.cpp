// A libcuda that runs nothing, and writes down each launch. Its memory is the host's.
#include <cuda.h>

#include <bit>
#include <cstring>
#include <set>
#include <string>
#include <utility>

#include "base/text.h"

namespace {

using fusescope::cat;

std::string& calls() {
  static std::string text;
  return text;
}

int parameters_to_show = 0;
int report_to_raise = 0;

CUresult launch(CUfunction function, const std::string& shape, void** parameters) {
  calls() += cat("launch ", reinterpret_cast<const char*>(function), ' ', shape);
  for (int k = 0; k < parameters_to_show; ++k) calls() += cat(' ', *static_cast<int64_t*>(parameters[k]));
  calls() += '\n';
  return CUDA_SUCCESS;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming, readability-inconsistent-declaration-parameter-name,
// readability-named-parameter)
extern "C" {

/// What was called since the last time. From now on, so many parameters are shown, and a status holds
/// `report`.
const char* stub_calls(int parameters, int report) {
  static std::string taken;
  parameters_to_show = parameters;
  report_to_raise = report;
  taken = std::exchange(calls(), {});
  return taken.c_str();
}

CUresult cuDriverGetVersion(int* version) {
  *version = CUDA_VERSION;
  return CUDA_SUCCESS;
}
CUresult cuLibraryGetKernel(CUkernel* kernel, CUlibrary, const char* name) {
  static std::set<std::string> names;
  *kernel = std::bit_cast<CUkernel>(names.emplace(name).first->c_str());
  return CUDA_SUCCESS;
}
CUresult cuLaunchKernel(CUfunction function, unsigned x, unsigned y, unsigned z, unsigned tx, unsigned ty,
                        unsigned tz, unsigned, CUstream, void** parameters, void**) {
  return launch(function, cat(x * y * z, ' ', tx * ty * tz), parameters);
}
CUresult cuLaunchCooperativeKernel(CUfunction function, unsigned x, unsigned y, unsigned z, unsigned tx,
                                   unsigned ty, unsigned tz, unsigned, CUstream, void** parameters) {
  return launch(function, cat(x * y * z, ' ', tx * ty * tz), parameters);
}
CUresult cuMemsetD8Async(CUdeviceptr start, unsigned char value, size_t bytes, CUstream) {
  std::memset(std::bit_cast<void*>(start), value, bytes);
  calls() += cat("memset ", bytes, '\n');
  return CUDA_SUCCESS;
}
CUresult cuMemcpyDtoHAsync(void* to, CUdeviceptr, size_t, CUstream) {
  *static_cast<int*>(to) = report_to_raise;
  return CUDA_SUCCESS;
}
CUresult cuEventElapsedTime(float* milliseconds, CUevent, CUevent) {
  *milliseconds = 0.125;
  return CUDA_SUCCESS;
}

CUresult cuGetErrorString(CUresult, const char**) { return CUDA_SUCCESS; }
CUresult cuDeviceGetAttribute(int*, CUdevice_attribute, CUdevice) { return CUDA_SUCCESS; }
CUresult cuDevicePrimaryCtxRetain(CUcontext*, CUdevice) { return CUDA_SUCCESS; }
CUresult cuCtxGetCurrent(CUcontext*) { return CUDA_SUCCESS; }
CUresult cuCtxSetCurrent(CUcontext) { return CUDA_SUCCESS; }
CUresult cuLibraryLoadData(CUlibrary*, const void*, CUjit_option*, void**, unsigned, CUlibraryOption*, void**,
                           unsigned) {
  return CUDA_SUCCESS;
}
CUresult cuKernelSetAttribute(CUfunction_attribute, int, CUkernel, CUdevice) { return CUDA_SUCCESS; }
CUresult cuTensorMapEncodeTiled(CUtensorMap*, CUtensorMapDataType, cuuint32_t, void*, const cuuint64_t*,
                                const cuuint64_t*, const cuuint32_t*, const cuuint32_t*,
                                CUtensorMapInterleave, CUtensorMapSwizzle, CUtensorMapL2promotion,
                                CUtensorMapFloatOOBfill) {
  return CUDA_SUCCESS;
}
CUresult cuStreamSynchronize(CUstream) { return CUDA_SUCCESS; }
CUresult cuStreamIsCapturing(CUstream, CUstreamCaptureStatus*) { return CUDA_SUCCESS; }
CUresult cuEventCreate(CUevent*, unsigned) { return CUDA_SUCCESS; }
CUresult cuEventRecord(CUevent, CUstream) { return CUDA_SUCCESS; }
CUresult cuEventDestroy(CUevent) { return CUDA_SUCCESS; }
}
// NOLINTEND(readability-identifier-naming, readability-inconsistent-declaration-parameter-name,
// readability-named-parameter)
