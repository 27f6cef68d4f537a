#include "sim/simulate.h"

#include <algorithm>

#include "base/failure.h"
#include "base/machine.h"
#include "base/text.h"
#include "base/threads.h"
#include "kernel/requirements.h"
#include "sim/compile.h"
#include "sim/launch.h"
#include "sim/regions.h"

namespace fusescope {
namespace {

Diagnostic too_large_to_simulate(const std::string& need) {
  return {.severity = Severity::Unavailable,
          .code = "simulator-memory",
          .message = cat("the simulator needs ", need, " at these sizes; try smaller ones")};
}

bool owns_global_memory(const ir::Buffer& buffer) {
  return buffer.memory == Memory::Global && buffer.role != ir::Role::Parameter && !buffer.reuses;
}

void check_host_memory(const ir::Program& program, const SizeValues& sizes) {
  double bytes = 0;
  for (const ir::Buffer& buffer : program.buffers) {
    if (!owns_global_memory(buffer) || buffer.role == ir::Role::Input) continue;
    bytes += static_cast<double>(evaluate(buffer.size, sizes)) *
             static_cast<double>(size_of(buffer.type) + sim::Shadow::most_bytes_per_cell);
  }
  constexpr double on_any_machine = 256 << 20;
  if (bytes < on_any_machine) return;
  const int64_t present = physical_memory();
  if (bytes < static_cast<double>(present)) return;
  throw sim::Halt{too_large_to_simulate(cat("up to ", byte_count(static_cast<int64_t>(std::min(bytes, 1e18))),
                                            " of this machine's ", byte_count(present)))};
}

int64_t blocks_in(const BlockSample& sample, const ir::Program& program, const SizeValues& sizes) {
  if (!sample.blocks.empty()) return std::ssize(sample.blocks);
  double blocks = 1;
  for (const int64_t extent : evaluate(std::span(program.kernels[sample.kernel].launch).first(3), sizes))
    blocks *= static_cast<double>(extent);
  return static_cast<int64_t>(std::clamp(blocks, 0.0, 1e15));
}

int host_threads_for(const BlockSample& sample, const sim::Machine& machine) {
  if (machine.options.host_threads > 0) return machine.options.host_threads;
  constexpr double seconds_worth_a_thread = 0.01;
  const SizeValues& sizes = machine.arguments.sizes;
  const double seconds =
      static_cast<double>(blocks_in(sample, machine.program, sizes)) *
      estimate_block_seconds(machine.program, machine.program.kernels[sample.kernel], sizes);
  return static_cast<int>(std::clamp<double>(seconds / seconds_worth_a_thread, 1, host_cores()));
}

class MachineMemory final : public SampledMemory {
 public:
  explicit MachineMemory(sim::Machine& machine) : machine_(machine) {}

  std::vector<std::pair<int64_t, int64_t>> written(ir::BufferId buffer) override {
    const sim::Region& region = region_of(buffer);
    std::vector<std::pair<int64_t, int64_t>> runs;
    for (int64_t first = 0; first < region.cells; first += sim::cells_a_page) {
      if (region.written_pages[first / sim::cells_a_page] == 0) continue;
      for (int64_t cell = first; cell < std::min(first + sim::cells_a_page, region.cells); ++cell) {
        if (region.shadow.last_write(cell).interval == 0) continue;
        if (runs.empty() || runs.back().second != cell) runs.emplace_back(cell, cell);
        ++runs.back().second;
      }
    }
    return runs;
  }

  const std::byte* element(ir::BufferId buffer, int64_t offset) override {
    const sim::Region& region = region_of(buffer);
    if (region.supplied) region.supplied->need(offset);
    return region.tags && region.tags[offset] == 0 ? nullptr : region.data + (offset * region.cell_bytes);
  }

 private:
  const sim::Region& region_of(ir::BufferId buffer) {
    ensure(!machine_.smallest_reuser.contains(buffer), "a buffer that is looked at has its bytes to itself");
    return sim::global_region(machine_, buffer);
  }

  sim::Machine& machine_;
};

/// With `look`, it is a sample.
Result<void> run_blocks(const ir::Program& program, std::span<const BlockSample> launches,
                        const SimArguments& arguments, const SimOptions& options,
                        const std::function<void(SampledMemory&)>& look) {
  try {
    ensure((look || arguments.buffers.size() == program.arguments.size()) &&
               arguments.scalars.size() == program.scalars.size(),
           "the arguments are not those of the program");
    if (Result<void> met = check_requirements(program.requirements, arguments.sizes); !met) return met;
    if (!look) check_host_memory(program, arguments.sizes);
    int64_t blocks = 0;
    for (const BlockSample& launch : launches) blocks += blocks_in(launch, program, arguments.sizes);
    Progress::Task task(options.progress, "simulating blocks", blocks);
    sim::Machine machine{program, arguments, options, task, look != nullptr};
    for (const ir::Buffer& buffer : program.buffers) {
      if (!buffer.reuses) continue;
      int& smallest = machine.smallest_reuser.try_emplace(buffer.reuses, size_of(buffer.type)).first->second;
      smallest = std::min(smallest, size_of(buffer.type));
    }
    for (const BlockSample& launch : launches) {
      const sim::KernelCode code = sim::compile_kernel(program.kernels[launch.kernel], machine);
      sim::launch_kernel(code, launch, machine, host_threads_for(launch, machine));
      if (options.ran)
        options.ran(launch.kernel, sim::Marks(code.marks.get(), code.marks.get() + code.mark_count));
    }
    if (MachineMemory memory(machine); look) look(memory);
    return {};
  } catch (sim::Halt& halt) {
    if (options.at_fault) std::ranges::for_each(halt.statements, options.at_fault);
    return std::unexpected(std::move(halt.why));
  } catch (Failure& failure) {
    return std::unexpected(std::move(failure.why.front()));
  } catch (const std::bad_alloc&) {
    return std::unexpected(too_large_to_simulate("more memory than this machine has"));
  } catch (const std::exception& error) {
    return std::unexpected(as_bug(error));
  }
}

}  // namespace

Result<void> simulate(const ir::Program& program, const SimArguments& arguments, const SimOptions& options) {
  std::vector<BlockSample> all(program.kernels.size());
  for (size_t kernel = 0; kernel < all.size(); ++kernel) all[kernel].kernel = kernel;
  return run_blocks(program, all, arguments, options, nullptr);
}

Result<void> simulate_sample(const ir::Program& program, std::span<const BlockSample> sample,
                             const SimArguments& arguments, const SimOptions& options,
                             const std::function<void(SampledMemory&)>& look) {
  return run_blocks(program, sample, arguments, options, look);
}

}  // namespace fusescope
