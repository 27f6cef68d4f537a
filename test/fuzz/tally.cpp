#include "fuzz/tally.h"

#include <algorithm>
#include <vector>

#include "base/text.h"

namespace fusescope::fuzz {

void Tally::add(std::string_view group, std::string_view key, int64_t count) {
  counts_[cat(group, '\t', key)] += count;
}

int64_t Tally::count(std::string_view group, std::string_view key) const {
  const auto found = counts_.find(cat(group, '\t', key));
  return found == counts_.end() ? 0 : found->second;
}

std::string Tally::serialized() const {
  std::string text;
  for (const auto& [name, count] : counts_) text += cat(count, ' ', name, '\n');
  return text;
}

void Tally::merge(std::string_view serialized) {
  for (size_t end = 0; (end = serialized.find('\n')) != std::string_view::npos;
       serialized.remove_prefix(end + 1)) {
    const size_t space = serialized.find(' ');
    counts_[std::string(serialized.substr(space + 1, end - space - 1))] +=
        parse_integer(serialized.substr(0, space)).value();
  }
}

std::string Tally::paragraph(std::string_view group, size_t limit) const {
  std::vector<std::pair<int64_t, std::string>> entries;
  for (const auto& [name, count] : counts_) {
    if (name.starts_with(cat(group, '\t'))) entries.emplace_back(-count, name.substr(group.size() + 1));
  }
  if (entries.empty()) return {};
  std::ranges::sort(entries);
  entries.resize(std::min(entries.size(), limit));
  constexpr size_t width = 110;
  std::string text = cat(group, ":");
  for (const auto& [negated, key] : entries) {
    const std::string entry = cat(" ", key, " ", -negated, ",");
    if (text.size() - (text.rfind('\n') + 1) + entry.size() > width) text += "\n ";
    text += entry;
  }
  text.back() = '\n';
  return text;
}

}  // namespace fusescope::fuzz
