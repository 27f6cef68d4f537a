#include "driver/compiled_estimate.h"

#include "codegen/print.h"

namespace fusescope {

Result<TimeEstimate> compiled_estimate(const ir::Program& program, const SizeValues& sizes,
                                       const Target& target, CompileCache& cache,
                                       const std::stop_token& stop) {
  const CudaSource source = print_cuda(program, target);
  const auto compiled = cache.compile(source.listing.text, target, stop);
  if (!compiled) return std::unexpected(compiled.error());
  std::vector<RegisterUse> registers;
  for (const CudaEntry& entry : source.entries) {
    const KernelResources* const used = (*compiled)->find(entry.name);
    ensure(used != nullptr, "ptxas reports on every kernel");
    registers.push_back({used->registers, used->spill_store_bytes + used->spill_load_bytes});
  }
  return estimate_time(program, sizes, target, registers);
}

}  // namespace fusescope
