// `.loops` files. docs/dependences.md describes the language.
#pragma once
#include <string>
#include <string_view>

#include "analysis/deps/loops_program.h"
#include "base/diagnostic.h"

namespace fusescope {

/// By its extension, in any case.
bool is_loops_path(std::string_view path);

/// Fails at the first mistake, with its line and column. `file` is for messages.
Result<loops::Program> parse_loops(std::string_view text, const std::string& file = {});

}  // namespace fusescope
