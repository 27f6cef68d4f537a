// The comments that people write in JSON. They are read past, and not written back.
#pragma once
#include <string>
#include <string_view>

namespace fusescope {

/// The text with its comments blanked out, so that positions stay.
std::string without_comments(std::string_view json);

inline bool has_comments(std::string_view json) { return without_comments(json) != json; }

/// For whoever is about to lose them.
inline constexpr std::string_view comments_not_kept =
    "the file's comments are not kept; words in `description` and in the notes of steps are";

}  // namespace fusescope
