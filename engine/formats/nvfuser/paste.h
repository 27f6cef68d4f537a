// Finds a script's own lines in a log.
#pragma once
#include "formats/nvfuser/syntax.h"

namespace fusescope::nvfuser {

struct Paste {
  std::vector<LogicalLine> lines;  ///< With their numbers in the text.
  std::vector<Diagnostic> notes;   ///< What was left out.
};

/// Valid Python loses nothing. Throws a Diagnostic for scripts that are mixed and cannot be told apart.
Paste read_paste(std::string_view text);

}  // namespace fusescope::nvfuser
