// fusescope export
#include "export/cuda_export.h"

#include "cli/overwriting.h"
#include "cli/source.h"
#include "cli/terminal.h"
#include "export/cuda_main.h"
#include "export/torch_export.h"
#include "formats/nvfuser/export.h"

namespace fusescope::cli {

int execute(const ExportCommand& command) {
  const std::string_view format = format_names[choose("format", command.format, format_names)];
  if ((format == "json" || format == "nvfuser") && !command.source.without.empty())
    fail({.code = "bad-argument", .message = "a fusion file cannot hold what `--without` switches off"});
  if (command.with_main && format != "cuda")
    fail({.code = "bad-argument", .message = "`--main` is for `--as cuda`"});
  if (format != "json") {
    refuse_to_replace(command.source.file, command.output);
    refuse_to_replace_work(command.output, command.force);
  }
  RunSession session;
  const HandEdit hand_edit = format == "json" || format == "nvfuser"  ? HandEdit::Ignore
                             : format == "cuda" && !command.with_main ? HandEdit::Use
                                                                      : HandEdit::Refuse;
  const Source source = load_source(command.source, session, hand_edit);
  const Lowered best = lower_launchable(source);
  if (format == "json") {
    FusionOutput({command.source.file}, command.output, command.force).write(source.file);
    return 0;
  }
  const auto general = [&] { return lower_launchable(source, {.general = true}).program; };
  std::string text = source.cuda        ? *source.cuda
                     : format == "cuda" ? export_cuda(best.program, general(), source.target)
                     : format == "torch"
                         ? export_torch(source.file.fusion, best.program, general(), source.target)
                         : or_fail(nvfuser::export_script(source.file));
  if (command.with_main) text += or_fail(cuda_main(source.file.fusion, best.program, general()));
  print_or_write(command.output, text);
  return 0;
}

}  // namespace fusescope::cli
