// The words of a `.loops` file.
#pragma once
#include <string_view>
#include <vector>

#include "base/diagnostic.h"

namespace fusescope::loops {

struct Token {
  enum class Kind : uint8_t { Name, Number, Sign, End };
  Kind kind = Kind::End;
  std::string_view text;  ///< Within the file's text.
  int line = 1;
  int column = 1;
};

/// Without comments, and with a last one of Kind::End.
Result<std::vector<Token>> tokenize(std::string_view text);

}  // namespace fusescope::loops
