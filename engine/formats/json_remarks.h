// What a JSON parser drops, kept so that a file can be written again without losing it.
#pragma once
#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace fusescope {

/// A value is known by a digest of the keys that lead to it. An entry of a list goes by its `id`, `out` or
/// `name`, or by its own text, so remarks follow it when others are added or removed.
struct JsonRemarks {
  struct Comment {
    std::string text;
    std::vector<uint64_t> path;  ///< Its value, and then those around that.
    std::string subject;         ///< Names its value, for when that is gone.
    bool at_end = false;         ///< By the value's last line, not its first.
    bool trails = false;         ///< On that line, not above it.
  };
  std::vector<Comment> comments;
  std::map<uint64_t, std::string> numbers;  ///< Those that would come back rounded or spelled otherwise.

  /// Adds those of `other` that are not here.
  void include(const JsonRemarks& other);
};

/// `json` is valid, but for its comments. Numbers under the top-level keys `own` are the writer's to spell.
JsonRemarks remarks_in(std::string_view json, std::span<const std::string> own = {});

/// A comment whose value is gone moves to the nearest around it, and says what it was about.
std::string with_remarks(std::string json, const JsonRemarks& remarks);

}  // namespace fusescope
