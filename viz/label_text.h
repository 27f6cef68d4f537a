// Users' text, made fit for a label.
#pragma once
#include <string>
#include <string_view>
#include <vector>

namespace fusescope::viz {

/// Valid UTF-8 without control characters, cut with an ellipsis where it is wider than `max_columns`.
std::string displayable(std::string_view text, int max_columns = 56);
/// How many letters of a monospaced font it takes.
int columns_of(std::string_view text);
/// Breaks at newlines, and where it must at spaces.
std::vector<std::string> wrap(std::string_view text, int max_columns);
/// As the text of an XML element or attribute. Newlines stay.
std::string xml_text(std::string_view text);

}  // namespace fusescope::viz
