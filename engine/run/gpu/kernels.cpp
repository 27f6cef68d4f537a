#include "run/gpu/kernels.h"

#include "base/text.h"

namespace fusescope::gpu {

Kernels::Kernels(const Driver& driver, const std::string& cubin, std::vector<Launch> launches)
    : driver_(driver),
      module_(driver.cuModuleUnload),
      launches_(std::move(launches)),
      functions_(launches_.size()) {
  if (launches_.empty()) return;
  const CUresult loaded = driver.cuModuleLoadData(&module_.handle, cubin.data());
  if (loaded == CUDA_ERROR_NO_BINARY_FOR_GPU) {
    throw Failure{Trouble::Launch,
                  cat("it was compiled for another architecture than this sm_", driver.card.capability)};
  }
  driver.check(loaded, Trouble::Launch);
  for (size_t which = 0; which < launches_.size(); ++which) prepare(which);
}

void Kernels::prepare(size_t which) {
  const Launch& launch = launches_[which];
  CUfunction& function = functions_[which];
  const auto position = static_cast<int64_t>(which);
  const auto check = [&](CUresult result) { driver_.check(result, Trouble::Launch, position); };
  check(driver_.cuModuleGetFunction(&function, module_.handle, launch.entry.c_str()));
  check(driver_.cuFuncSetAttribute(function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                                   static_cast<int>(launch.dynamic_shared)));

  const int64_t threads = int64_t{launch.shape[3]} * launch.shape[4] * launch.shape[5];
  int most_threads = 0;
  int registers = 0;
  check(driver_.cuFuncGetAttribute(&most_threads, CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, function));
  check(driver_.cuFuncGetAttribute(&registers, CU_FUNC_ATTRIBUTE_NUM_REGS, function));
  if (threads > most_threads) {
    throw Failure{Trouble::Launch,
                  cat("its block has ", threads, " threads, and with ", registers, " registers each only ",
                      most_threads, " fit"),
                  position};
  }
  if (!launch.cooperative) return;
  int resident = 0;
  check(driver_.cuOccupancyMaxActiveBlocksPerMultiprocessor(&resident, function, static_cast<int>(threads),
                                                            launch.dynamic_shared));
  const int64_t blocks = int64_t{launch.shape[0]} * launch.shape[1] * launch.shape[2];
  if (blocks > resident * driver_.card.multiprocessors) {
    throw Failure{Trouble::NotResident,
                  cat("it has ", blocks, ", and ", resident * driver_.card.multiprocessors, " fit (",
                      resident, " on each of ", driver_.card.multiprocessors, " multiprocessors)"),
                  position};
  }
}

void Kernels::launch(size_t which, std::span<const CUdeviceptr> buffers) const {
  const Launch& launch = launches_[which];
  std::vector<uint64_t> values(launch.parameters.size());
  std::vector<void*> pointers(values.size());
  for (size_t at = 0; at < values.size(); ++at) {
    const Parameter& parameter = launch.parameters[at];
    if (parameter.buffer >= std::ssize(buffers))
      throw Failure{Trouble::Launch, "a parameter names no buffer"};
    values[at] = parameter.buffer >= 0 ? buffers[parameter.buffer] : parameter.bits;
    pointers[at] = &values[at];
  }
  const auto& shape = launch.shape;
  const auto start = [&](auto function, auto... extra) {
    return function(functions_[which], shape[0], shape[1], shape[2], shape[3], shape[4], shape[5],
                    launch.dynamic_shared, driver_.stream, pointers.data(), extra...);
  };
  driver_.check(
      launch.cooperative ? start(driver_.cuLaunchCooperativeKernel) : start(driver_.cuLaunchKernel, nullptr),
      Trouble::Launch, static_cast<int64_t>(which));
}

}  // namespace fusescope::gpu
