// Drives the GPU from this process. Through a worker, most of the time would go into moving tensors.
#include <atomic>
#include <condition_variable>
#include <cstdio>
#include <deque>
#include <mutex>
#include <thread>

#include "base/hash.h"
#include "bench/estimate/cases.h"
#include "gpu/job.h"
#include "gpu/timing.h"
#include "support/fusions.h"
#include "target/cards.h"
#include "tensor/narrow_float.h"

namespace fusescope::bench {
namespace {

constexpr double seconds_a_case = 0.04;
constexpr size_t cases_between_saves = 25;
constexpr size_t largest_tensor_bytes = size_t{600} << 20;

/// Between -2 and 2, whether it is read as bf16 or as f32.
std::vector<uint16_t> noise() {
  std::vector<uint16_t> values(largest_tensor_bytes / 2);
  constexpr size_t period = 1'000'003;
  for (size_t k = 0; k < values.size(); ++k) {
    values[k] = k < period ? float_to_bf16(static_cast<float>(hash_mix(1, k) % 4096) / 1024 - 1.9995F)
                           : values[k - period];
  }
  return values;
}

struct Prepared {
  gpu::Job job;
  std::vector<KernelResources> resources;
  std::map<size_t, std::vector<std::byte>> indices;  ///< By buffer, for the inputs that noise does not suit.
  std::string refusal;                               ///< Why there is no job.
};

template <class Index>
std::vector<std::byte> random_indices(int64_t bytes, const Tensor& tensor) {
  const auto count = static_cast<uint64_t>(tensor.range ? tensor.range->second + 1 : 2);
  std::vector<Index> values(bytes / sizeof(Index));
  for (size_t k = 0; k < values.size(); ++k) values[k] = static_cast<Index>(hash_mix(2, k) % count);
  return std::ranges::to<std::vector>(std::as_bytes(std::span(values)));
}

Prepared prepare(const Case& one, std::span<std::byte> data) try {
  const Target& target = default_target();
  const ir::Program program = value_of(lowered_case(one)).program;
  const CudaSource source = print_cuda(program, target);
  const Compiled compiled = value_of(CompileCache().compile(source, target));
  GpuArguments arguments{.sizes = one.sizes};
  for (const ir::BufferId id : program.arguments) {
    const ir::Buffer& buffer = program.buffers[id];
    const int64_t bytes = evaluate(buffer.size * size_of(buffer.type), one.sizes);
    if (bytes > std::ssize(data)) return {.refusal = buffer.name + " is too large"};
    arguments.buffers.push_back(data.first(bytes));
  }
  Prepared prepared{value_of(gpu::plan_job(source.plan, compiled, arguments, target, true)).job};
  prepared.job.timing_seconds = seconds_a_case;
  for (const Compiled::Kernel& kernel : compiled.kernels) prepared.resources.push_back(kernel.resources);
  const Fusion fusion = value_of(sized_workload(one.workload, one.sizes));
  for (size_t k = 0; k < program.arguments.size(); ++k) {
    const ir::Buffer& buffer = program.buffers[program.arguments[k]];
    const int64_t bytes = std::ssize(arguments.buffers[k]);
    if (buffer.role != ir::Role::Input) continue;
    if (buffer.type == DType::I64)
      prepared.indices[k] = random_indices<int64_t>(bytes, fusion.tensors[buffer.tensor]);
    if (buffer.type == DType::I32)
      prepared.indices[k] = random_indices<int32_t>(bytes, fusion.tensors[buffer.tensor]);
  }
  return prepared;
} catch (const std::exception& error) {
  return {.refusal = error.what()};
}

double median(std::vector<double> samples) {
  std::ranges::sort(samples);
  return samples[samples.size() / 2];
}

class Stopwatch {
 public:
  explicit Stopwatch(std::span<const std::byte> data) : data_(allocate(driver_, std::ssize(data))) {
    driver_.check(driver_.cuMemcpyHtoDAsync(data_.handle, data.data(), data.size(), driver_.stream));
  }

  void time(const Prepared& prepared, Case& one) {
    if (!prepared.refusal.empty()) throw gpu::WorkerFailure{gpu::Trouble::Launch, prepared.refusal};
    const gpu::Job& job = prepared.job;
    const gpu::Kernels kernels(driver_, job.images, job.launches);
    std::vector<gpu::DeviceMemory> memory;
    std::vector<CUdeviceptr> addresses;
    for (const gpu::JobBuffer& buffer : job.buffers) {
      const CUdeviceptr address = memory.emplace_back(allocate(driver_, buffer.bytes)).handle;
      addresses.push_back(address);
      if (const auto own = prepared.indices.find(addresses.size() - 1); own != prepared.indices.end()) {
        driver_.check(
            driver_.cuMemcpyHtoDAsync(address, own->second.data(), own->second.size(), driver_.stream));
      } else if (buffer.input) {
        driver_.check(driver_.cuMemcpyDtoDAsync(address, data_.handle, buffer.bytes, driver_.stream));
      }
      if (!buffer.kept) continue;
      const std::vector<char> zeros(buffer.bytes);
      driver_.check(driver_.cuMemcpyHtoDAsync(address, zeros.data(), zeros.size(), driver_.stream));
      driver_.synchronize();
    }
    std::vector<double> first_run;
    first_run.reserve(kernels.size());
    for (size_t k = 0; k < kernels.size(); ++k)
      first_run.push_back(timer_.sample(2, [&] { kernels.launch(k, addresses); }).back());
    const gpu::Timed timed = timer_.time(job, kernels, addresses, first_run);
    one.card = data_sheet({.capability = default_target().capability, .card = driver_.card.name}).card;
    one.time_us = median(timed.whole);
    one.kernels.clear();
    for (size_t k = 0; k < kernels.size(); ++k) {
      const KernelResources& used = prepared.resources[k];
      one.kernels.push_back({median(timed.launches[k]), used.registers, used.stack_bytes,
                             used.spill_store_bytes, used.spill_load_bytes});
    }
  }

 private:
  gpu::Driver driver_;
  gpu::Timer timer_{driver_};
  gpu::DeviceMemory data_;
};

}  // namespace

bool measure(std::vector<Case>& cases, const std::function<void()>& save) {
  std::vector<uint16_t> values = noise();
  const std::span<std::byte> data = std::as_writable_bytes(std::span(values));
  std::vector<size_t> untimed;
  for (size_t k = 0; k < cases.size(); ++k) {
    if (cases[k].time_us == 0) untimed.push_back(k);
  }

  // Cases are timed as they come from the compilers, so that a slow compile holds up no other.
  std::mutex mutex;
  std::condition_variable arrived;
  std::deque<std::pair<size_t, Prepared>> ready;
  std::atomic<size_t> next = 0;
  std::vector<std::jthread> compilers(std::max(std::thread::hardware_concurrency(), 3U) - 2);
  for (std::jthread& compiler : compilers) {
    compiler = std::jthread([&](const std::stop_token& stop) {
      for (size_t k = next++; k < untimed.size() && !stop.stop_requested(); k = next++) {
        Prepared prepared = prepare(cases[untimed[k]], data);
        const std::scoped_lock lock(mutex);
        ready.emplace_back(untimed[k], std::move(prepared));
        arrived.notify_one();
      }
    });
  }

  Stopwatch stopwatch(data);
  for (size_t done = 1; done <= untimed.size(); ++done) {
    std::unique_lock lock(mutex);
    arrived.wait(lock, [&] { return !ready.empty(); });
    const auto [which, prepared] = std::move(ready.front());
    ready.pop_front();
    const bool would_wait = ready.empty();
    lock.unlock();
    try {
      stopwatch.time(prepared, cases[which]);
    } catch (const gpu::WorkerFailure& failure) {
      std::fprintf(stderr, "line %zu was not measured: %s\n", which + 1, failure.cause.c_str());
      cases[which].time_us = -1;
      if (failure.is_final()) {
        save();
        return false;
      }
    }
    if (would_wait || done % cases_between_saves == 0) save();
  }
  return true;
}

}  // namespace fusescope::bench
