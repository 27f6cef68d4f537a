#include "workspace/commands/words.h"

#include <algorithm>

#include "base/text.h"

namespace fusescope {
namespace {

constexpr std::string_view spaces = " \t\r\n";

}  // namespace

std::vector<Word> console_words(std::string_view line) {
  std::vector<Word> words;
  for (size_t at = line.find_first_not_of(spaces); at < line.size();
       at = line.find_first_not_of(spaces, at)) {
    Word word{.begin = at};
    if (line[at] == '"') {
      for (++at; at < line.size() && line[at] != '"'; ++at) {
        const bool escaped = line[at] == '\\' && at + 1 < line.size();
        if (escaped) ++at;
        word.text += escaped && line[at] == 'n' ? '\n' : line[at];
      }
      word.unclosed = at == line.size();
      at = std::min(at + 1, line.size());
    } else {
      at = std::min(line.find_first_of(spaces, at), line.size());
      word.text = line.substr(word.begin, at - word.begin);
    }
    word.end = at;
    words.push_back(std::move(word));
  }
  return words;
}

std::string console_word(std::string_view text) {
  if (!text.empty() && text.find_first_of(" \t\r\n\"") == std::string_view::npos) return std::string(text);
  std::string quoted = "\"";
  for (const char letter : text) {
    if (letter == '"' || letter == '\\' || letter == '\n') quoted += '\\';
    quoted += letter == '\n' ? 'n' : letter;
  }
  return quoted + '"';
}

std::string_view without_outer_space(std::string_view text) {
  const size_t first = text.find_first_not_of(spaces);
  if (first == std::string_view::npos) return {};
  return text.substr(first, text.find_last_not_of(spaces) - first + 1);
}

std::unexpected<Diagnostic> bad_command(std::string code, std::string message) {
  return std::unexpected(Diagnostic{.code = std::move(code), .message = std::move(message)});
}

Result<size_t> choose(std::string_view word, const std::vector<std::string>& choices, std::string_view what) {
  const auto found = std::ranges::find(choices, word);
  if (found != choices.end()) return static_cast<size_t>(found - choices.begin());
  std::string hint = did_you_mean(word, choices);
  if (hint.empty() && !choices.empty() && choices.size() <= 16) hint = "; there are " + join(choices, ", ");
  return bad_command("unknown-word", cat("there is no ", what, " `", word, "`", hint));
}

}  // namespace fusescope
