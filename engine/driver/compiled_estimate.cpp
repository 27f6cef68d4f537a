#include "driver/compiled_estimate.h"

#include <algorithm>

#include "base/text.h"
#include "codegen/print.h"
#include "driver/sizing.h"

namespace fusescope {
namespace {

using KnownResources = std::vector<std::optional<KernelResources>>;

Result<TimeEstimate> estimate_with(const KnownResources& known, const ir::Program& program,
                                   const SizeValues& sizes, const Target& target, RunSession& session,
                                   const Progress& progress) {
  std::vector<std::optional<RegisterUse>> registers;
  for (const std::optional<KernelResources>& used : known) registers.push_back(used.transform(register_use));
  TimeEstimate estimate =
      estimate_time(program, sizes, target, {registers, progress, &session.analysis_cache()});
  if (progress.cancelled()) return std::unexpected(cancelled());
  return estimate;
}

Diagnostic not_compiled(std::span<const std::string> names, double seconds) {
  const bool is_one = names.size() == 1;
  return {
      .severity = Severity::Note,
      .code = "not-compiled",
      .message = cat('`', names.front(), '`',
                     is_one ? " was" : cat(" and ", count_of(std::ssize(names) - 1, "other kernel"), " were"),
                     " not compiled within ", seconds, " s, so the estimate guesses ",
                     is_one ? "its" : "their", " registers and counts no spills")};
}

RunReport partial_report(const Compilation& compilation, const KnownResources& known, double seconds) {
  const Fusion& fusion = *compilation.schedule()->fusion;
  const Target& target = compilation.target();
  const SizeValues sizes = fusion.size_values();
  RunReport report{.ok = true,
                   .arch = target.name,
                   .sizes = fusion.sizes,
                   .numerics = compilation.lowered()->program.numerics,
                   .bytes_moved = least_bytes_moved(fusion)};
  std::vector<std::string> missing;
  for (const LaunchPlan::Launch& launch : compilation.generated_cuda().plan.launches) {
    const std::vector<int64_t> shape = evaluate(launch.shape, sizes);
    KernelReport kernel{.name = launch.entry,
                        .grid = {shape[0], shape[1], shape[2]},
                        .block = {shape[3], shape[4], shape[5]},
                        .cooperative = launch.cooperative,
                        .cluster = launch.cluster,
                        .shared_bytes = evaluate(launch.shared_bytes, sizes),
                        .resources = known[report.kernels.size()]};
    if (const auto& used = kernel.resources) {
      const int64_t threads = shape[3] * shape[4] * shape[5];
      kernel.occupancy = occupancy_of(
          target, threads, blocks_per_multiprocessor(target, threads, used->registers, kernel.shared_bytes));
    } else {
      missing.push_back(kernel.name);
    }
    report.kernels.push_back(std::move(kernel));
  }
  report.diagnostics = {not_compiled(missing, seconds)};
  return report;
}

}  // namespace

Result<TimeEstimate> compiled_estimate(const ir::Program& program, const SizeValues& sizes,
                                       const Target& target, RunSession& session, const Progress& progress) {
  const Result<Compiled> compiled =
      session.compile_cache().compile(print_cuda(program, target), target, progress);
  if (!compiled) return std::unexpected(compiled.error());
  KnownResources known;
  for (const Compiled::Kernel& kernel : compiled->kernels) known.emplace_back(kernel.resources);
  return estimate_with(known, program, sizes, target, session, progress);
}

Result<EstimatedProgram> estimate_in_time(const Compilation& compilation, double compile_seconds,
                                          RunSession& session, const Progress& progress) {
  const Fusion& fusion = *compilation.schedule()->fusion;
  const ir::Program& program = compilation.lowered()->program;
  const Target& target = compilation.target();
  const Result<KnownResources> known = session.compile_cache().resources_within(
      compile_seconds, compilation.generated_cuda(), target, progress);
  if (!known) return std::unexpected(known.error());
  const bool is_whole = std::ranges::all_of(*known, [](const auto& used) { return used.has_value(); });
  EstimatedProgram estimated{is_whole ? describe_program(program, fusion, target, session, progress)
                                      : partial_report(compilation, *known, compile_seconds)};
  if (!estimated.report.ok) return estimated;
  return estimate_with(*known, program, fusion.size_values(), target, session, progress)
      .transform([&](TimeEstimate estimate) {
        return EstimatedProgram{std::move(estimated.report), std::move(estimate)};
      });
}

}  // namespace fusescope
