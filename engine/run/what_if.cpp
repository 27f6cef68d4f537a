#include "run/what_if.h"

#include <algorithm>

#include "base/text.h"
#include "run/sizing.h"

namespace fusescope {
namespace {

/// The fusion with one size a little off, for each size: so little that the kernels still take it.
std::vector<Fusion> with_tails(const ir::Program& program, const Fusion& fusion) {
  constexpr int64_t widest_vector = 16;
  std::vector<Fusion> ragged;
  for (const Size& size : fusion.sizes) {
    for (int64_t change = 1; change <= widest_vector; change *= 2) {
      const int64_t value = size.value > change ? size.value - change : size.value + change;
      Result<Fusion> tried = with_size(fusion, size.name, value);
      if (!tried || !check_sizes(*tried) || !meets_requirements(program, *tried)) continue;
      ragged.push_back(std::move(*tried));
      break;
    }
  }
  return ragged;
}

bool found_a_fault(const RunReport& report) {
  return std::ranges::contains(report.diagnostics, Severity::Fault, &Diagnostic::severity);
}

void add_what_if_note(RunReport& report, std::string code, std::string message) {
  report.diagnostics.push_back(
      {.severity = Severity::Note, .code = std::move(code), .message = std::move(message)});
}

}  // namespace

RunReport run_what_if(const ir::Program& broken, const Fusion& fusion, const Target& target,
                      const RunOptions& options, RunSession& session) {
  const auto run_at = [&](const Fusion& sized) {
    return run_program(broken, std::make_shared<const Fusion>(sized), target, options, session);
  };
  if (options.device != Device::Auto || !options.inputs.empty()) return run_at(fusion);

  Fusion sized = fusion;
  const bool reduced = seconds_in_simulator(broken, fusion) > options.simulator_seconds;
  while (reduced && seconds_in_simulator(broken, sized) > options.simulator_seconds / 10) {
    std::optional<Fusion> smaller = with_a_smaller_size(sized, [&](const Fusion& tried) {
      return meets_requirements(broken, tried) &&
             seconds_in_simulator(broken, tried) < seconds_in_simulator(broken, sized);
    });
    if (!smaller) break;
    sized = std::move(*smaller);
  }
  RunReport report = run_at(sized);
  report.reduced_sizes = sized.size_values() != fusion.size_values();
  std::vector<std::string> harmless = {sizes_text(sized.sizes)};
  for (const Fusion& ragged : report.ok ? with_tails(broken, sized) : std::vector<Fusion>()) {
    RunReport other = run_at(ragged);
    if (other.cancelled) return other;
    if (found_a_fault(other)) {
      other.reduced_sizes = report.reduced_sizes;
      add_what_if_note(other, "other-sizes",
                       cat("nothing goes wrong at ", harmless.front(), "; the fault is at ",
                           sizes_text(ragged.sizes), ", which the same kernels take"));
      return other;
    }
    if (other.ok) harmless.push_back(sizes_text(ragged.sizes));
  }
  if (report.reduced_sizes) {
    add_what_if_note(report, "reduced-sizes",
                     cat("simulated at reduced sizes, ", harmless.front(), ", since ",
                         sizes_text(fusion.sizes), " would take long"));
  }
  if (harmless.size() > 1) {
    add_what_if_note(report, "other-sizes",
                     cat("no fault at ", join(std::span(harmless).subspan(1), " or at "), " either"));
  }
  return report;
}

}  // namespace fusescope
