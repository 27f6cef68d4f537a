// What ran how often.
#pragma once
#include <cstdint>
#include <map>
#include <string>
#include <string_view>

namespace fusescope::fuzz {

class Tally {
 public:
  void add(std::string_view group, std::string_view key, int64_t count = 1);
  [[nodiscard]] int64_t count(std::string_view group, std::string_view key) const;

  /// For passing between processes.
  [[nodiscard]] std::string serialized() const;
  void merge(std::string_view serialized);

  /// The counts of one group as a paragraph, largest first; at most `limit` of them.
  [[nodiscard]] std::string paragraph(std::string_view group, size_t limit = 1000) const;

 private:
  std::map<std::string, int64_t> counts_;  ///< By group, a tab, and key.
};

}  // namespace fusescope::fuzz
