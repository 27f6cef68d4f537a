// The words of a console line.
#pragma once
#include <string>
#include <string_view>
#include <vector>

#include "base/diagnostic.h"

namespace fusescope {

struct Word {
  std::string text;  ///< Without its quotes and escapes.
  size_t begin = 0;  ///< Its bytes in the line, quotes included.
  size_t end = 0;
  bool unclosed = false;  ///< The line ends within its quotes.
};

/// Splits at white space outside double quotes. Within them, a backslash escapes the next letter.
std::vector<Word> console_words(std::string_view line);
/// In quotes, unless `console_words` reads it back without.
std::string console_word(std::string_view text);
std::string_view without_outer_space(std::string_view text);

std::unexpected<Diagnostic> bad_command(std::string code, std::string message);
/// The position of `word` in `choices`, or an error about `what` with the nearest spelling.
Result<size_t> choose(std::string_view word, const std::vector<std::string>& choices, std::string_view what);

}  // namespace fusescope
