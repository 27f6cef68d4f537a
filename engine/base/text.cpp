#include "base/text.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>

namespace fusescope {
namespace {

/// Edit distance that ignores letter case and counts a swap of neighbours as one edit.
size_t edit_distance(std::string_view a, std::string_view b) {
  const auto same = [](unsigned char x, unsigned char y) { return std::tolower(x) == std::tolower(y); };
  std::vector<size_t> before(b.size() + 1);
  std::vector<size_t> previous(b.size() + 1);
  std::vector<size_t> row(b.size() + 1);
  for (size_t j = 0; j <= b.size(); ++j) row[j] = j;
  for (size_t i = 1; i <= a.size(); ++i) {
    before.swap(previous);
    previous.swap(row);
    row[0] = i;
    for (size_t j = 1; j <= b.size(); ++j) {
      row[j] =
          std::min({previous[j] + 1, row[j - 1] + 1, previous[j - 1] + (same(a[i - 1], b[j - 1]) ? 0 : 1)});
      if (i > 1 && j > 1 && same(a[i - 1], b[j - 2]) && same(a[i - 2], b[j - 1])) {
        row[j] = std::min(row[j], before[j - 2] + 1);
      }
    }
  }
  return row.back();
}

template <class... Arguments>
void append_chars(std::string& text, Arguments... arguments) {
  std::array<char, 400> digits;
  text.append(digits.data(), std::to_chars(digits.begin(), digits.end(), arguments...).ptr);
}

}  // namespace

void append(std::string& text, std::string_view part) { text += part; }
void append(std::string& text, double part) { append_chars(text, part); }
void append_integer(std::string& text, int64_t part) { append_chars(text, part); }

std::string fixed(double value, int digits) {
  std::string text;
  append_chars(text, value, std::chars_format::fixed, digits);
  return text;
}

std::string count_of(int64_t count, std::string_view singular, std::string_view plural) {
  if (count == 1) return cat("1 ", singular);
  return plural.empty() ? cat(count, " ", singular, "s") : cat(count, " ", plural);
}

std::string byte_count(int64_t bytes) {
  constexpr std::array<std::string_view, 5> units = {"B", "KiB", "MiB", "GiB", "TiB"};
  auto amount = static_cast<double>(bytes);
  size_t unit = 0;
  for (; amount >= 1024 && unit + 1 < units.size(); ++unit) amount /= 1024;
  std::string number = fixed(amount, 1);
  if (number.ends_with(".0")) number.resize(number.size() - 2);
  return cat(number, " ", units[unit]);
}

std::optional<int64_t> parse_integer(std::string_view text) {
  int64_t value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  if (error != std::errc() || end != text.end()) return std::nullopt;
  return value;
}

std::string lower_case(std::string_view text) {
  std::string lowered(text);
  for (char& letter : lowered) {
    if (letter >= 'A' && letter <= 'Z') letter = static_cast<char>(letter - 'A' + 'a');
  }
  return lowered;
}

bool is_word_letter(char letter) {
  return std::isalnum(static_cast<unsigned char>(letter)) != 0 || letter == '_';
}

std::vector<std::string_view> lines_of(std::string_view text) {
  std::vector<std::string_view> lines;
  while (!text.empty()) {
    lines.push_back(text.substr(0, text.find('\n')));
    text.remove_prefix(std::min(lines.back().size() + 1, text.size()));
  }
  return lines;
}

std::optional<std::string> nearest(std::string_view word, const std::vector<std::string>& candidates) {
  std::optional<std::string> best;
  size_t best_distance = std::max<size_t>(2, (word.size() + 1) / 2) + 1;
  for (const std::string& candidate : candidates) {
    const size_t distance = edit_distance(word, candidate);
    // Replacing every letter is no misspelling.
    if (distance < best_distance && distance < std::max(word.size(), candidate.size())) {
      best = candidate;
      best_distance = distance;
    }
  }
  return best;
}

std::string did_you_mean(std::string_view word, const std::vector<std::string>& candidates) {
  const std::optional<std::string> best = nearest(word, candidates);
  return best ? cat("; did you mean `", *best, "`?") : "";
}

}  // namespace fusescope
