#include "codegen/assumptions.h"

#include <algorithm>

#include "base/text.h"

namespace fusescope::cuda {

std::vector<Assumption> by_reason(const std::vector<Assumption>& assumptions, std::string_view conjunction) {
  constexpr size_t width = 80;
  std::vector<Assumption> lines;
  for (const Assumption& next : assumptions) {
    const auto last = std::ranges::find(lines.rbegin(), lines.rend(), next.reason, &Assumption::reason);
    if (last == lines.rend()) {
      lines.push_back(next);
    } else if (last->test.size() + next.test.size() > width) {
      lines.insert(last.base(), next);
    } else {
      last->test += cat(conjunction, next.test);
    }
  }
  return lines;
}

}  // namespace fusescope::cuda
