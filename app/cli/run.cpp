// fusescope run
#include <filesystem>
#include <limits>

#include "base/text.h"
#include "cli/run_report.h"
#include "cli/source.h"
#include "cli/terminal.h"
#include "io/npy.h"
#include "run/what_if.h"

namespace fusescope::cli {
namespace {

/// A tensor's name is the user's text, and must not lead out of the folder.
std::string npy_name(std::string_view tensor) {
  std::string name;
  for (const char letter : tensor) {
    name += letter == '/' ? "%2F" : letter == '%' ? "%25" : letter == '\0' ? "%00" : std::string(1, letter);
  }
  return name + ".npy";
}

void save_outputs(const RunReport& report, const std::filesystem::path& folder) {
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  if (error)
    fail({.code = "cannot-write",
          .message = cat("cannot make the folder `", folder.string(), "`: ", error.message())});
  for (const RunOutput& output : report.outputs)
    or_fail(save_npy(folder / npy_name(output.name), output.tensor));
}

RunOptions options_of(const RunCommand& command) {
  RunOptions options = run_options(command.device);
  for (const std::string& assignment : command.inputs) {
    const auto [name, path] = split_assignment("--input", assignment, "x=x.npy");
    if (!options.inputs.emplace(name, or_fail(load_npy(path))).second)
      fail({.code = "bad-argument", .message = cat("the input `", name, "` is given twice")});
  }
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
  try {
    RunSession session;
    const RunOptions options = options_of(command);
    const Source source = load_source(command.source, session);
    report = source.without.empty() ? run(source.schedule, source.target, options, session)
                                    : run_what_if(lower_launchable(source).program, *source.schedule.fusion,
                                                  source.target, options, session);
    if (!command.save_folder.empty() && !report.outputs.empty()) save_outputs(report, command.save_folder);
  } catch (const Failure& failure) {
    report.ok = false;
    report.diagnostics.insert(report.diagnostics.end(), failure.why.begin(), failure.why.end());
  }
  tell(report.diagnostics);
  print(command.json ? report_json(report) : report_text(report));
  return report.exit_status();
}

}  // namespace fusescope::cli
