#include "io/json_comments.h"

#include <algorithm>

namespace fusescope {

std::string without_comments(std::string_view json) {
  std::string text(json);
  for (size_t at = 0; at < text.size(); ++at) {
    if (text[at] == '"') {
      for (++at; at < text.size() && text[at] != '"'; ++at) at += static_cast<size_t>(text[at] == '\\');
    } else if (json.substr(at, 2) == "//" || json.substr(at, 2) == "/*") {
      const bool block = json[at + 1] == '*';
      const size_t close = block ? json.find("*/", at + 2) : json.find_first_of("\r\n", at);
      if (block && close == std::string_view::npos) break;
      const size_t end = std::min(close, json.size()) + (block ? 2 : 0);
      std::replace_if(&text[at], &text[end], [](char letter) { return letter != '\n'; }, ' ');
      at = end - 1;
    }
  }
  return text;
}

}  // namespace fusescope
