// An export's `main`, built for the host around a launcher and a runtime that are plain C++.
#include "export/cuda_main.h"

#include <gmock/gmock.h>
#include <unistd.h>

#include <cstdio>

#include "base/process.h"
#include "base/text.h"
#include "lower/lower.h"
#include "support/schedules.h"

namespace fusescope {
namespace {

constexpr std::string_view host_runtime = R"(
#include <cstdlib>
#include <cstring>
enum cudaError_t { cudaSuccess, cudaErrorNoDevice, cudaErrorInsufficientDriver };
enum { cudaMemcpyHostToDevice, cudaMemcpyDeviceToHost, cudaMemcpyDeviceToDevice, cudaMemPoolAttrReleaseThreshold };
using cudaStream_t = void*;
using cudaEvent_t = int;
using cudaMemPool_t = int;
const auto nothing = [](auto...) { return cudaSuccess; };
const auto cudaFree = nothing, cudaDeviceSynchronize = nothing, cudaDeviceGetDefaultMemPool = nothing,
           cudaMemPoolSetAttribute = nothing, cudaEventCreate = nothing, cudaEventRecord = nothing,
           cudaEventSynchronize = nothing;
const char* cudaGetErrorName(cudaError_t) { return ""; }
const char* cudaGetErrorString(cudaError_t) { return ""; }
cudaError_t cudaMalloc(void** memory, size_t bytes) { return *memory = malloc(bytes), cudaSuccess; }
cudaError_t cudaMemcpy(void* to, const void* from, size_t bytes, int) { return memcpy(to, from, bytes), cudaSuccess; }
cudaError_t cudaEventElapsedTime(float* time, int, int) { return *time = 64, cudaSuccess; }
)";

/// MISTAKE is 1 for a wrong last element, 2 for one that is not written, and 3 for a wrong integer.
constexpr std::string_view host_launcher = R"(
cudaError_t launch_f(const void* h, signed char* n, float* y, float k, long long N, cudaStream_t) {
  const int mistake = atoi(getenv("MISTAKE"));
  for (int at = 0; at < N - (mistake == 2); ++at) {
    y[at] = static_cast<const _Float16*>(h)[at] * k * (mistake == 1 && at == N - 1 ? 1.0001f : 1);
    n[at] = -n[at] + (mistake == 3);
  }
  return cudaSuccess;
}
)";

TEST(CudaMain, PassesARightKernelAndFailsWrongOnes) {
  const Schedule schedule = scheduled(
      "fusion f; size N = 1000; input h f16[N]; input n i8[N]; input k f32 = 1.5;"
      "w = cast(h, dtype=f32); y = mul(w, k); m = neg(n); output y; output m overwrites=n");
  const ir::Program program = value_of(lower(schedule, default_target())).program;
  const std::string path = cat(testing::TempDir(), "fusescope_main_", getpid());
  value_of(
      output_of({HOST_COMPILER, "-o", path, "-x", "c++", "-"},
                cat(host_runtime, host_launcher, value_of(cuda_main(*schedule.fusion, program, program)))));
  const auto said = [&](int mistake) {
    return value_of(output_of({"sh", "-c", cat("MISTAKE=", mistake, " $0; echo status $?"), path}, ""));
  };
  using testing::AllOf, testing::EndsWith, testing::HasSubstr;
  EXPECT_THAT(said(0), AllOf(HasSubstr("n: right"), HasSubstr("y: right"), HasSubstr("time: 1000.00 us"),
                             EndsWith("status 0\n")));
  for (const int mistake : {1, 2})
    EXPECT_THAT(said(mistake), AllOf(HasSubstr("y at offset 999 is"), EndsWith("status 1\n")));
  EXPECT_THAT(said(3), AllOf(HasSubstr("n: WRONG"), HasSubstr("y: right"), EndsWith("status 1\n")));
  std::remove(path.c_str());
}

}  // namespace
}  // namespace fusescope
