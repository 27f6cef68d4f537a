#include "kernel/source_map.h"

namespace fusescope {

std::string_view Listing::line_text(int number) const {
  const size_t begin = lines.at(number - 1).offset;
  return std::string_view(text).substr(begin, text.find('\n', begin) - begin);
}

int Listing::line_of(const ir::Statement* statement) const {
  for (size_t at = 0; at < lines.size(); ++at) {
    if (lines[at].statement == statement && lines[at].is_head) return static_cast<int>(at) + 1;
  }
  return 0;
}

}  // namespace fusescope
