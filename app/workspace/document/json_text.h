// For the few source files that read and write JSON; it is too heavy for any other header.
#pragma once
#include <nlohmann/json.hpp>

namespace fusescope {

using Json = nlohmann::ordered_json;

/// Bytes that are not UTF-8 become U+FFFD, so that no text can stop a save.
inline std::string json_text(const Json& value, int indent = -1) {
  return value.dump(indent, ' ', false, Json::error_handler_t::replace);
}

}  // namespace fusescope
