// fusescope extract
#include "model/extract.h"

#include <algorithm>

#include "base/text.h"
#include "cli/model_commands.h"
#include "cli/overwriting.h"
#include "cli/source.h"
#include "cli/terminal.h"

namespace fusescope::cli {
namespace {

size_t kernel_called(const std::string& word, const LaunchPlan& plan) {
  for (size_t k = 0; k < plan.launches.size(); ++k) {
    if (word == cat(k + 1) || word == plan.launches[k].name || word == plan.launches[k].entry) return k;
  }
  fail({.code = "bad-argument",
        .message = cat("there is no kernel `", word, "`: the schedule has ",
                       count_of(std::ssize(plan.launches), "kernel"), ", counted from 1"),
        .place = {.path = "--kernel"},
        .notes = {"`fusescope estimate` lists them"}});
}

}  // namespace

int execute(const ExtractCommand& command) {
  refuse_to_replace(command.source.file, command.output);
  RunSession session;
  const Source source = load_source(command.source, session);
  const Compilation compilation = lower_launchable(source);
  const FusionFile part = or_fail(extract_kernel(
      source.file, compilation, kernel_called(command.kernel, compilation.generated_cuda().plan)));
  tell(part.notes);
  FusionOutput({command.source.file}, command.output, command.force).write(part);
  return 0;
}

}  // namespace fusescope::cli
