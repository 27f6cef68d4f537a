// fusescope run
#include <limits>

#include <nlohmann/json.hpp>

#include "cli/access.h"
#include "cli/npy_files.h"
#include "cli/run_report.h"
#include "cli/source.h"
#include "cli/terminal.h"
#include "run/what_if.h"

namespace fusescope::cli {
namespace {

RunOptions options_of(const RunCommand& command) {
  RunOptions options = run_options(command.device);
  options.inputs = load_inputs(command.inputs);
  // Saved outputs have the sizes that were asked for.
  if (!command.save_folder.empty()) {
    options.simulator_seconds = std::numeric_limits<double>::infinity();
    if (!command.source.without.empty() && options.device == Device::Auto) options.device = Device::Sim;
  }
  return options;
}

}  // namespace

int execute(const RunCommand& command) {
  RunReport report;
  nlohmann::ordered_json access;
  try {
    RunSession session;
    const RunOptions options = options_of(command);
    const Source source = load_source(command.source, session);
    std::optional<Lowered> lowered;
    if (source.without.empty()) {
      report = run(source.schedule, source.target, options, session);
    } else {
      lowered = lower_launchable(source);
      report = run_what_if(lowered->program, *source.schedule.fusion, source.target, options, session);
    }
    for (const RunOutput& output : report.outputs) {
      if (!command.save_folder.empty()) save_tensor(command.save_folder, output.name, output.tensor);
    }
    if (command.json && !report.kernels.empty()) {
      if (!lowered) lowered = lower_source(source);
      if (lowered->problems.empty()) access = accesses_json(source, *lowered);
    }
  } catch (const Failure& failure) {
    report.ok = false;
    report.diagnostics.insert(report.diagnostics.end(), failure.why.begin(), failure.why.end());
  }
  tell(report.diagnostics);
  print(command.json ? report_json(report, access) : report_text(report));
  return report.exit_status();
}

}  // namespace fusescope::cli
