#include "parsers/mutate.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <map>
#include <set>

#include "base/text.h"
#include "fuzz/dice.h"

namespace fusescope::parsers {
namespace {

using fuzz::Dice;

struct Piece {
  size_t at = 0;
  size_t length = 0;
};

bool is_digit(char letter) { return letter >= '0' && letter <= '9'; }

std::vector<Piece> words_in(std::string_view text, bool numbers) {
  std::vector<Piece> words;
  for (size_t at = 0; at < text.size(); ++at) {
    const size_t start = at;
    while (at < text.size() && is_word_letter(text[at])) ++at;
    if (at > start && is_digit(text[start]) == numbers) words.push_back({start, at - start});
  }
  return words;
}

/// Those of all the parser's seeds.
const Texts& known_words(const Parser& parser) {
  static std::map<std::string_view, Texts> known;
  Texts& words = known[parser.name];
  if (!words.empty()) return words;
  std::set<std::string> distinct;
  for (const std::string& seed : parser.seeds()) {
    for (const Piece word : words_in(seed, false)) distinct.insert(seed.substr(word.at, word.length));
  }
  return words = {distinct.begin(), distinct.end()};
}

Piece some_line(std::string_view text, Dice& dice) {
  const size_t within = dice.below(text.size());
  const size_t start = text.substr(0, within).rfind('\n') + 1;
  return {start, std::min(text.find('\n', within), text.size() - 1) + 1 - start};
}

Piece some_bytes(std::string_view text, Dice& dice) {
  const size_t at = dice.below(text.size());
  return {at, std::min<size_t>(dice.between(1, 24), text.size() - at)};
}

void change_word(const Parser& parser, std::string& text, Dice& dice) {
  // clang-format off
  static constexpr auto extremes = std::to_array<std::string_view>({
      "0", "1", "2", "3", "-1", "-2", "8", "33", "1025", "65536", "2147483647", "2147483648", "-2147483649",
      "4294967296", "72057594037927936", "4611686018427387904", "9223372036854775807", "-9223372036854775808",
      "18446744073709551615", "0.5", "1e19", "1e308", "-1e308", "1e999", "null", "[]", "\"\""});
  // clang-format on
  const bool number = dice.percent(50);
  const std::vector<Piece> words = words_in(text, number);
  if (words.empty()) return;
  const Piece old = dice.pick(words);
  const Piece other = dice.pick(words);
  text.replace(old.at, old.length,
               number             ? std::string(dice.pick(extremes))
               : dice.percent(50) ? dice.pick(known_words(parser))
                                  : text.substr(other.at, other.length));
}

void change_binary_number(std::string& bytes, Dice& dice) {
  const uint64_t power = uint64_t{1} << dice.below(64);
  const uint64_t value = dice.pick({uint64_t{0}, power, power - 1, -power});
  const size_t at = dice.below(bytes.size());
  std::memcpy(&bytes[at], &value, std::min<size_t>(dice.pick({1, 4, 8}), bytes.size() - at));
}

}  // namespace

std::string mutated(const Parser& parser, std::string input, uint64_t seed) {
  if (input.empty()) return input;
  Dice dice(seed);
  if (dice.percent(65)) {
    if (parser.is_text || dice.percent(25)) {
      change_word(parser, input, dice);
    } else {
      change_binary_number(input, dice);
    }
    return input;
  }
  const auto some_piece = parser.is_text && dice.percent(75) ? some_line : some_bytes;
  const Piece piece = some_piece(input, dice);
  const std::string text = input.substr(piece.at, piece.length);
  if (dice.percent(50)) input.erase(piece.at, piece.length);
  const int copies = dice.percent(10) ? dice.between(2, 120) : dice.between(0, 1);
  const size_t place = input.empty() ? 0 : some_piece(input, dice).at;
  for (int copy = 0; copy < copies; ++copy) input.insert(place, text);
  return input;
}

}  // namespace fusescope::parsers
