// fusescope export
#include "cuda/export.h"

#include "cli/source.h"
#include "cli/terminal.h"
#include "io/files.h"

namespace fusescope::cli {

int execute(const ExportCommand& command) {
  constexpr std::array<std::string_view, 2> formats = {"cuda", "json"};
  const bool cuda = choose("format", command.format, formats) == 0;
  if (!cuda && !command.source.without.empty())
    fail({.code = "bad-argument", .message = "a fusion file cannot hold what `--without` switches off"});
  RunSession session;
  const Source source = load_source(command.source, session);
  const Lowered best = lower_launchable(source);
  const std::string text =
      cuda ? export_cuda(best.program, lower_launchable(source, {.general = true}).program, source.target)
           : to_json(source.file);
  if (command.output.empty()) {
    print(text);
  } else {
    or_fail(write_file(command.output, text));
  }
  return 0;
}

}  // namespace fusescope::cli
