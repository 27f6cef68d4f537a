// The comments that people write in JSON.
#pragma once
#include <string>
#include <string_view>

namespace fusescope {

/// Of the comment that starts the text. 0 if none does, or if it is never closed.
size_t comment_length(std::string_view json);
/// Of the string that starts the text, with its quotes.
size_t string_length(std::string_view json);

/// The text with its comments blanked out, so that positions stay.
std::string without_comments(std::string_view json);

}  // namespace fusescope
