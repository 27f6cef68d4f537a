#include "launch/launcher.h"

#include <dlfcn.h>

#include <algorithm>
#include <bit>
#include <map>
#include <mutex>

namespace fusescope::launch {
namespace {

using Role = Bundle::Role;
using Kind = Bundle::Argument::Kind;

Cuda opened() {
  void* const library = dlopen("libcuda.so.1", RTLD_NOW);
  if (library == nullptr) throw DriverError("the NVIDIA driver (libcuda.so.1) is not installed");
  const auto find = [&](const char* name) {
    void* const function = dlsym(library, name);
    if (function == nullptr) throw DriverError(std::string("the NVIDIA driver is too old: it lacks ") + name);
    return function;
  };
  Cuda cuda;
  // cuda.h defines many names as macros for their newest version, so each is expanded before it is quoted.
#define FUSESCOPE_QUOTE(text) #text
#define FUSESCOPE_LOAD(name) cuda.name = reinterpret_cast<decltype(cuda.name)>(find(FUSESCOPE_QUOTE(name)));
  FUSESCOPE_LAUNCH_FUNCTIONS(FUSESCOPE_LOAD)
#undef FUSESCOPE_LOAD
#undef FUSESCOPE_QUOTE
  return cuda;
}

/// Unlike a module, a library belongs to no context. Equal code is loaded once, however often it is built.
CUlibrary library_of(const Cuda& cuda, const std::string& image) {
  static std::mutex mutex;
  static std::map<std::string, CUlibrary> loaded;
  const std::scoped_lock lock(mutex);
  auto& [kept, library] = *loaded.try_emplace(image).first;
  if (library == nullptr)
    cuda.check(cuda.cuLibraryLoadData(&library, kept.c_str(), nullptr, nullptr, 0, nullptr, nullptr, 0));
  return library;
}

/// The times between marks on a stream.
class Stopwatch {
 public:
  Stopwatch(const Cuda& cuda, CUstream stream) : cuda_(cuda), stream_(stream) {}
  Stopwatch(const Stopwatch&) = delete;
  ~Stopwatch() { std::ranges::for_each(events_, cuda_.cuEventDestroy); }

  void mark() {
    CUevent event = nullptr;
    cuda_.check(cuda_.cuEventCreate(&event, CU_EVENT_DEFAULT));
    events_.push_back(event);
    cuda_.check(cuda_.cuEventRecord(event, stream_));
  }

  /// From each even mark to the next.
  [[nodiscard]] std::vector<float> times_us() const {
    cuda_.check(cuda_.cuStreamSynchronize(stream_));
    std::vector<float> times(events_.size() / 2);
    for (size_t k = 0; k < times.size(); ++k) {
      cuda_.check(cuda_.cuEventElapsedTime(&times[k], events_[2 * k], events_[(2 * k) + 1]));
      times[k] *= 1000;
    }
    return times;
  }

 private:
  const Cuda& cuda_;
  CUstream stream_;
  std::vector<CUevent> events_;
};

}  // namespace

const Cuda& Cuda::installed() {
  static const Cuda cuda = opened();
  return cuda;
}

void Cuda::check(CUresult result) const {
  if (result == CUDA_SUCCESS) return;
  const char* text = nullptr;
  cuGetErrorString(result, &text);
  throw DriverError(text != nullptr ? text : "unknown CUDA error");
}

Launcher::Launcher(const Cuda& cuda, Bundle bundle, int device)
    : cuda_(cuda), bundle_(std::move(bundle)), device_(device), kernels_(bundle_.launches.size()) {
  cuda_.check(cuda_.cuDevicePrimaryCtxRetain(&primary_, device_));
  load();
  plan_lifetimes();
}

void Launcher::load() {
  int most_shared = 0;
  cuda_.check(cuda_.cuDeviceGetAttribute(&most_shared, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN,
                                         device_));
  for (size_t k = 0; k < kernels_.size(); ++k) {
    const Bundle::Launch& launch = bundle_.launches[k];
    CUkernel kernel = nullptr;
    cuda_.check(cuda_.cuLibraryGetKernel(&kernel, library_of(cuda_, bundle_.images[launch.image]),
                                         launch.entry.c_str()));
    // The limit belongs to the kernel, not to the launch, so everyone sets the same: all that there is.
    const Term& shared = bundle_.terms[launch.dynamic_shared];
    if (shared.kind != ExprKind::Constant || shared.constant > 48 * 1024) {
      cuda_.check(cuda_.cuKernelSetAttribute(CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, most_shared,
                                             kernel, device_));
    }
    kernels_[k].function = reinterpret_cast<CUfunction>(kernel);
  }
  bundle_.images.clear();
}

void Launcher::plan_lifetimes() {
  std::map<size_t, std::pair<size_t, size_t>> uses;
  for (size_t k = 0; k < kernels_.size(); ++k) {
    for (const Bundle::Argument& argument : bundle_.launches[k].arguments) {
      if (argument.kind != Kind::Size) uses.try_emplace(argument.buffer, k, k).first->second.second = k;
    }
  }
  for (size_t buffer = bundle_.inputs; buffer < bundle_.buffers.size(); ++buffer) {
    const Role role = bundle_.buffers[buffer].role;
    const auto used = uses.find(buffer);
    if (used == uses.end()) {
      unused_.push_back(buffer);
      continue;
    }
    kernels_[used->second.first].first_used.push_back(buffer);
    if (role == Role::Status) status_ = buffer;
    if (role == Role::Temporary || role == Role::Zeroed)
      kernels_[used->second.second].last_used.push_back(buffer);
  }
}

bool Launcher::takes_sizes(const Call& call) const {
  return std::ranges::all_of(bundle_.requirements, [&](TermId holds) { return call.values[holds] != 0; });
}

bool Launcher::takes_addresses(const Call& call) const {
  for (size_t input = 0; input < bundle_.inputs; ++input) {
    if (call.addresses[input] % bundle_.buffers[input].alignment != 0) return false;
  }
  return true;
}

/// A thread that has not called CUDA yet, such as autograd's, has none. One that has keeps its own.
void Launcher::ensure_context() const {
  CUcontext current = nullptr;
  cuda_.check(cuda_.cuCtxGetCurrent(&current));
  if (current == nullptr) cuda_.check(cuda_.cuCtxSetCurrent(primary_));
}

bool Launcher::can_report(CUstream stream) const {
  if (!status_) return false;
  ensure_context();
  CUstreamCaptureStatus capture = CU_STREAM_CAPTURE_STATUS_NONE;
  cuda_.check(cuda_.cuStreamIsCapturing(stream, &capture));
  return capture == CU_STREAM_CAPTURE_STATUS_NONE;
}

void Launcher::allocate(size_t buffer, Call& call, Allocator& allocator) const {
  const Bundle::Buffer& planned = bundle_.buffers[buffer];
  if (planned.role == Role::Status && !call.has_status) return;
  call.addresses[buffer] = allocator.allocate(buffer, call.values);
  if (planned.role == Role::Zeroed || planned.role == Role::Status)
    cuda_.check(cuda_.cuMemsetD8Async(call.addresses[buffer], 0, call.values[planned.shape[0]], call.stream));
}

void Launcher::queue(Call& call, Allocator& allocator) const {
  ensure_context();
  Stopwatch stopwatch(cuda_, call.stream);
  for (const size_t buffer : unused_) allocate(buffer, call, allocator);
  for (size_t k = 0; k < kernels_.size(); ++k) {
    for (const size_t buffer : kernels_[k].first_used) allocate(buffer, call, allocator);
    if (call.times_us != nullptr) stopwatch.mark();
    start(k, call);
    if (call.times_us != nullptr) stopwatch.mark();
    for (const size_t buffer : kernels_[k].last_used) allocator.release(buffer);
  }
  if (call.times_us != nullptr) *call.times_us = stopwatch.times_us();
}

CUtensorMap Launcher::tensor_map(const Bundle::Argument& map, const Call& call) const {
  constexpr size_t most_axes = 5;
  std::array<uint64_t, most_axes> extents{};
  std::array<uint64_t, most_axes> strides{};
  const auto value = [&](TermId term) { return call.values[term]; };
  std::ranges::transform(map.extents, extents.begin(), value);
  std::ranges::transform(map.strides, strides.begin(), value);
  const std::array<uint32_t, most_axes> box = {map.box[0], map.box[1], 1, 1, 1};
  const std::array<uint32_t, most_axes> steps = {1, 1, 1, 1, 1};
  // TMA only moves the bytes, so any type of that size does.
  constexpr std::array types = {CU_TENSOR_MAP_DATA_TYPE_UINT8, CU_TENSOR_MAP_DATA_TYPE_UINT16,
                                CU_TENSOR_MAP_DATA_TYPE_UINT32, CU_TENSOR_MAP_DATA_TYPE_UINT64};
  CUtensorMap encoded;
  cuda_.check(cuda_.cuTensorMapEncodeTiled(
      &encoded, types.at(std::countr_zero(map.element_bytes)), map.extents.size(),
      std::bit_cast<void*>(call.addresses[map.buffer]), extents.data(), strides.data(), box.data(),
      steps.data(), CU_TENSOR_MAP_INTERLEAVE_NONE,
      static_cast<CUtensorMapSwizzle>(std::bit_width(map.swizzle_bytes / 32)),
      CU_TENSOR_MAP_L2_PROMOTION_L2_128B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE));
  return encoded;
}

void Launcher::start(size_t kernel, const Call& call) const {
  const Bundle::Launch& launch = bundle_.launches[kernel];
  std::vector<CUtensorMap> maps;
  maps.reserve(std::ranges::count(launch.arguments, Kind::TensorMap, &Bundle::Argument::kind));
  std::vector<const void*> pointers;
  pointers.reserve(launch.arguments.size());
  for (const Bundle::Argument& argument : launch.arguments) {
    // A size of 32 bits is the low half of its value.
    if (argument.kind == Kind::Size) pointers.push_back(&call.values[argument.size]);
    if (argument.kind == Kind::Pointer) pointers.push_back(&call.addresses[argument.buffer]);
    if (argument.kind == Kind::TensorMap) pointers.push_back(&maps.emplace_back(tensor_map(argument, call)));
  }
  const auto at = [&](size_t axis) { return static_cast<unsigned>(call.values[launch.shape[axis]]); };
  const auto through = [&](auto function, auto... extra) {
    return function(kernels_[kernel].function, at(0), at(1), at(2), at(3), at(4), at(5),
                    static_cast<unsigned>(call.values[launch.dynamic_shared]), call.stream,
                    const_cast<void**>(pointers.data()), extra...);
  };
  cuda_.check(launch.cooperative ? through(cuda_.cuLaunchCooperativeKernel)
                                 : through(cuda_.cuLaunchKernel, nullptr));
}

const std::string* Launcher::report(const Call& call) const {
  int32_t raised = 0;
  cuda_.check(cuda_.cuMemcpyDtoHAsync(&raised, call.addresses[status_.value()], sizeof raised, call.stream));
  cuda_.check(cuda_.cuStreamSynchronize(call.stream));
  return raised == 0 ? nullptr : &bundle_.reports.at(raised - 1);
}

}  // namespace fusescope::launch
