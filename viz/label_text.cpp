#include "viz/label_text.h"

#include <algorithm>
#include <bit>
#include <cctype>
#include <cstdint>
#include <utility>

namespace fusescope::viz {
namespace {

struct Letter {
  std::string_view bytes;
  int columns = 1;
};

/// Takes one letter off `text`. What XML cannot hold becomes U+FFFD.
Letter take_letter(std::string_view& text) {
  const auto lead = static_cast<unsigned char>(text.front());
  const int ones = std::countl_one(lead);
  const size_t length = ones == 0 ? 1 : static_cast<size_t>(ones);
  bool valid = ones != 1 && ones <= 4 && length <= text.size();
  uint32_t code = lead & (0x7fU >> ones);
  for (size_t i = 1; valid && i < length; ++i) {
    const auto next = static_cast<unsigned char>(text[i]);
    valid = (next & 0xc0) == 0x80;
    code = code << 6 | (next & 0x3fU);
  }
  const uint32_t lowest = length == 1 ? 0x20 : length == 2 ? 0xa0 : length == 3 ? 0x800 : 0x10000;
  valid = valid && code >= lowest && code != 0x7f && code <= 0x10ffff && (code & 0xfffff800) != 0xd800 &&
          (code & 0xfffe) != 0xfffe;
  const std::string_view bytes = text.substr(0, valid ? length : 1);
  text.remove_prefix(bytes.size());
  if (!valid) return {"\uFFFD"};
  // East Asian scripts and emoji take two columns.
  const bool wide =
      (code >= 0x2e80 && code < 0xd800) || (code >= 0xff00 && code <= 0xff60) || code >= 0x1f300;
  return {bytes, wide ? 2 : 1};
}

}  // namespace

int columns_of(std::string_view text) {
  int columns = 0;
  while (!text.empty()) columns += take_letter(text).columns;
  return columns;
}

std::string displayable(std::string_view text, int max_columns) {
  const bool fits = columns_of(text) <= max_columns;
  std::string shown;
  for (int columns = 0; !text.empty();) {
    const Letter letter = take_letter(text);
    columns += letter.columns;
    if (!fits && columns >= max_columns) return shown + "…";
    shown += letter.bytes;
  }
  return shown;
}

std::vector<std::string> wrap(std::string_view text, int max_columns) {
  std::vector<std::string> lines;
  for (bool new_line = true; !text.empty();) {
    const size_t end = std::min(text.find_first_of(" \n"), text.size());
    const std::string word = displayable(text.substr(0, end), max_columns);
    const bool starts_line = std::exchange(new_line, text.substr(end).starts_with('\n'));
    text.remove_prefix(std::min(end + 1, text.size()));
    if (starts_line || columns_of(lines.back()) + 1 + columns_of(word) > max_columns) {
      lines.push_back(word);
    } else {
      lines.back() += " " + word;
    }
  }
  return lines;
}

std::string xml_text(std::string_view text) {
  std::string escaped;
  while (!text.empty()) {
    const char first = text.front();
    const Letter letter = take_letter(text);
    switch (first) {
      case '&': escaped += "&amp;"; break;
      case '<': escaped += "&lt;"; break;
      case '>': escaped += "&gt;"; break;
      case '"': escaped += "&quot;"; break;
      case '\n': escaped += '\n'; break;
      default: escaped += letter.bytes;
    }
  }
  return escaped;
}

}  // namespace fusescope::viz
