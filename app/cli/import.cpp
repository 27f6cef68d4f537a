// fusescope import
#include "formats/nvfuser/import.h"

#include "base/files.h"
#include "base/text.h"
#include "cli/overwriting.h"
#include "cli/source.h"
#include "cli/terminal.h"

namespace fusescope::cli {

int execute(const ImportCommand& command) {
  if (command.list) {
    int number = 0;
    for (const nvfuser::ListedDefinition& one :
         or_fail(read_file(command.source.file).and_then(nvfuser::list_definitions)))
      print(cat(++number, "\tlines ", one.line, '-', one.last_line, '\t', one.name, '\n'));
    return 0;
  }
  refuse_to_replace(command.source.file, command.output);
  RunSession session;
  FusionOutput({}, command.output, command.force)
      .write(load_source(command.source, session, HandEdit::Ignore).file);
  return 0;
}

}  // namespace fusescope::cli
