#include "formats/loops_tokens.h"

#include <algorithm>
#include <array>
#include <cctype>

#include "base/text.h"

namespace fusescope::loops {
namespace {

bool is_digit(char letter) { return letter >= '0' && letter <= '9'; }
size_t word_length(std::string_view text, bool is_number) {
  size_t length = 0;
  for (; length < text.size(); ++length) {
    const char letter = text[length];
    const bool in_number = letter == '.' || (length > 0 && (letter == '-' || letter == '+') &&
                                             (text[length - 1] == 'e' || text[length - 1] == 'E'));
    if (!is_word_letter(letter) && !(is_number && in_number)) break;
  }
  return length;
}

/// Some that the language lacks are here too, so that a message can name them whole.
size_t sign_length(std::string_view text) {
  constexpr std::array<std::string_view, 14> pairs = {"++", "+=", "<=", ">=", "==", "!=", "&&",
                                                      "||", "-=", "*=", "/=", "%=", "<<", ">>"};
  if (std::ranges::contains(pairs, text.substr(0, 2))) return 2;
  return std::string_view("+-*/%<>=!?:;,()[]{}").contains(text.front()) ? 1 : 0;
}

}  // namespace

Result<std::vector<Token>> tokenize(std::string_view text) {
  constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";
  if (text.starts_with(byte_order_mark)) text.remove_prefix(byte_order_mark.size());
  std::vector<Token> tokens;
  Token here;
  const auto failure = [&](std::string message) {
    return std::unexpected(Diagnostic{.code = "bad-syntax",
                                      .message = std::move(message),
                                      .place = {.line = here.line, .column = here.column}});
  };
  while (!text.empty()) {
    size_t length = 1;
    if (text.starts_with("//")) {
      length = std::min(text.find_first_of("\r\n"), text.size());
    } else if (text.starts_with("/*")) {
      if (!text.substr(2).contains("*/")) return failure("this comment is never closed");
      length = text.find("*/", 2) + 2;
    } else if (std::isspace(static_cast<unsigned char>(text.front())) == 0) {
      const bool is_number = is_digit(text[0]) || (text[0] == '.' && text.size() > 1 && is_digit(text[1]));
      const auto kind = is_number                 ? Token::Kind::Number
                        : is_word_letter(text[0]) ? Token::Kind::Name
                                                  : Token::Kind::Sign;
      length = kind == Token::Kind::Sign ? sign_length(text) : word_length(text, is_number);
      if (length == 0) {
        const bool printable = std::isprint(static_cast<unsigned char>(text[0])) != 0;
        return failure(printable ? cat('`', text[0], "` is not part of the language",
                                       text[0] == '#' ? "; comments start with `//`" : "")
                                 : "outside comments, only ASCII letters, digits and signs are allowed");
      }
      tokens.push_back({kind, text.substr(0, length), here.line, here.column});
    }
    for (size_t at = 0; at < length; ++at) {
      const bool ends_line = text[at] == '\n' || (text[at] == '\r' && !text.substr(at).starts_with("\r\n"));
      here.line += ends_line ? 1 : 0;
      here.column = ends_line ? 1 : here.column + 1;
    }
    text.remove_prefix(length);
  }
  tokens.push_back(here);
  return tokens;
}

}  // namespace fusescope::loops
