// fusescope export
#include "formats/nvfuser/export.h"
#include "cli/overwriting.h"
#include "cli/source.h"
#include "cli/terminal.h"
#include "export/standalone.h"

namespace fusescope::cli {

int execute(const ExportCommand& command) {
  const std::string_view format = format_names[choose("format", command.format, format_names)];
  if ((format == "json" || format == "nvfuser") && !command.source.without.empty())
    fail({.code = "bad-argument", .message = "a fusion file cannot hold what `--without` switches off"});
  if (command.with_main && format != "cuda")
    fail({.code = "bad-argument", .message = "`--main` is for `--as cuda`"});
  if (format != "json") refuse_to_replace(command.source.file, command.output);
  RunSession session;
  const HandEdit hand_edit = format == "nvfuser"                      ? HandEdit::Ignore
                             : format == "torch" || command.with_main ? HandEdit::Refuse
                                                                      : HandEdit::Use;
  const Source source = load_source(command.source, session, hand_edit);
  const Compilation compilation = lower_launchable(source);
  if (format == "json") {
    FusionOutput({command.source.file}, command.output, command.force).write(source.file);
    return 0;
  }
  const Standalone kind = format == "torch"   ? Standalone::Torch
                          : command.with_main ? Standalone::CudaWithMain
                                              : Standalone::Cuda;
  const std::string text =
      or_fail(format == "nvfuser" ? nvfuser::export_script(source.file)
                                  : export_standalone(kind, compilation, source.progress));
  refuse_to_replace_source(command.output, text, command.force);
  print_or_write(command.output, text);
  if (format != "nvfuser") tell(cliffs_of(compilation));
  return 0;
}

}  // namespace fusescope::cli
