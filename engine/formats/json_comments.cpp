#include "formats/json_comments.h"

#include <algorithm>

namespace fusescope {

size_t comment_length(std::string_view json) {
  if (json.starts_with("//")) return std::min(json.find_first_of("\r\n"), json.size());
  const size_t close = json.starts_with("/*") ? json.find("*/", 2) : std::string_view::npos;
  return close == std::string_view::npos ? 0 : close + 2;
}

size_t string_length(std::string_view json) {
  size_t at = 1;
  while (at < json.size() && json[at] != '"') at += json[at] == '\\' ? 2 : 1;
  return std::min(at + 1, json.size());
}

std::string without_comments(std::string_view json) {
  std::string text(json);
  for (size_t at = 0; at < text.size();) {
    const std::string_view rest = json.substr(at);
    const size_t comment = comment_length(rest);
    if (comment == 0 && rest.starts_with("/*")) break;
    std::replace_if(&text[at], &text[at + comment], [](char letter) { return letter != '\n'; }, ' ');
    at += rest.front() == '"' ? string_length(rest) : std::max<size_t>(comment, 1);
  }
  return text;
}

}  // namespace fusescope
