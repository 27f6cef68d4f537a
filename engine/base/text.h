// Small helpers for messages. `cat` stands in for <format>, which doubles a file's compile time.
#pragma once
#include <concepts>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace fusescope {

void append(std::string& text, std::string_view part);
/// The shortest spelling that reads back as the same number.
void append(std::string& text, double part);
void append_integer(std::string& text, int64_t part);
inline void append(std::string& text, char part) { text.push_back(part); }
void append(std::string& text, std::integral auto part) { append_integer(text, static_cast<int64_t>(part)); }

template <class... Parts>
std::string cat(const Parts&... parts) {
  std::string text;
  (append(text, parts), ...);
  return text;
}

template <class Range, class Spell>
std::string join(const Range& items, std::string_view separator, Spell spell) {
  std::string text;
  bool first = true;
  for (const auto& item : items) {
    if (!first) text += separator;
    first = false;
    append(text, spell(item));
  }
  return text;
}

template <class Range>
std::string join(const Range& items, std::string_view separator) {
  return join(items, separator, [](const auto& item) { return item; });
}

/// `digits` places after the point.
std::string fixed(double value, int digits);
/// "1 axis", "3 axes". The plural defaults to adding an s.
std::string count_of(int64_t count, std::string_view singular, std::string_view plural = {});
/// "512 B", "48 KB", "1.5 MB", in powers of 1024.
std::string byte_count(int64_t bytes);
std::optional<int64_t> parse_integer(std::string_view text);

/// Only ASCII letters change.
std::string lower_case(std::string_view text);
/// A letter, a digit or `_`, as in a C identifier.
bool is_word_letter(char letter);
/// Without their newlines.
std::vector<std::string_view> lines_of(std::string_view text);

/// The candidate that `word` most likely misspells, if any is close.
std::optional<std::string> nearest(std::string_view word, const std::vector<std::string>& candidates);
/// "; did you mean `x`?", or nothing.
std::string did_you_mean(std::string_view word, const std::vector<std::string>& candidates);

}  // namespace fusescope
