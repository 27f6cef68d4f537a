// fusescope with no command. The window is a program of its own, so that this one needs no OpenGL.
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <filesystem>

#include "base/text.h"
#include "cli/commands.h"
#include "cli/terminal.h"

namespace fusescope::cli {

void open_window(char** argv) {
  std::string program = std::filesystem::read_symlink("/proc/self/exe").replace_filename("fusescope-window");
  argv[0] = program.data();
  execv(argv[0], argv);
  fail({.severity = Severity::Unavailable,
        .code = "no-window",
        .message = cat("cannot start `", program, "`: ", std::strerror(errno)),
        .notes = {"the commands that `fusescope --help` lists work without it"}});
}

}  // namespace fusescope::cli
