// Myers's shortest edit script, over lines.
#include <algorithm>
#include <span>

#include "base/text.h"
#include "workspace/commands/words.h"
#include "workspace/views/code_view.h"

namespace fusescope {
namespace {

using Lines = std::span<const std::string_view>;

/// Beyond this many edits the texts have little in common, and the search's memory grows as the square.
constexpr int most_edits = 2000;

/// Appends, last first, the changes that lead from `a` to `b`.
void edit_backwards(Lines a, Lines b, std::vector<Change>& changes) {
  const auto n = static_cast<int>(a.size());
  const auto m = static_cast<int>(b.size());
  // reach[d][i]: how far along `a` one gets with d edits, i of which remove a line.
  std::vector<std::vector<int>> reach;
  const auto adds = [&](int d, int i) { return i == 0 || (i < d && reach[d - 1][i - 1] < reach[d - 1][i]); };
  const auto start = [&](int d, int i) {
    return d == 0 ? 0 : adds(d, i) ? reach[d - 1][i] : reach[d - 1][i - 1] + 1;
  };
  for (int d = 0; d <= most_edits; ++d) {
    reach.emplace_back(d + 1);
    for (int i = 0; i <= d; ++i) {
      int x = start(d, i);
      int y = x + d - 2 * i;
      for (; x < n && y < m && a[x] == b[y]; ++y) ++x;
      reach[d][i] = x;
      if (x != n || y != m) continue;
      for (;; --d) {
        changes.insert(changes.end(), reach[d][i] - start(d, i), Change::Same);
        if (d == 0) return;
        changes.push_back(adds(d, i) ? Change::Added : Change::Removed);
        if (changes.back() == Change::Removed) --i;
      }
    }
  }
  changes.insert(changes.end(), b.size(), Change::Added);
  changes.insert(changes.end(), a.size(), Change::Removed);
}

/// Without indentation, and without the address that starts a line of SASS.
std::vector<std::string_view> essentials(std::vector<std::string_view> lines) {
  for (std::string_view& line : lines) {
    line = without_outer_space(line);
    if (line.starts_with("/*") && line.contains("*/")) line.remove_prefix(line.find("*/") + 2);
  }
  return lines;
}

}  // namespace

std::vector<DiffRow> diff_lines(std::string_view before, std::string_view after) {
  const std::vector<std::string_view> old_lines = lines_of(before);
  const std::vector<std::string_view> new_lines = lines_of(after);
  const std::vector<std::string_view> a = essentials(old_lines);
  const std::vector<std::string_view> b = essentials(new_lines);
  std::vector<Change> changes;
  edit_backwards(a, b, changes);

  std::vector<DiffRow> rows;
  rows.reserve(changes.size());
  size_t old_line = 0;
  int line = 0;
  for (auto change = changes.rbegin(); change != changes.rend(); ++change) {
    if (*change == Change::Removed) {
      rows.push_back({*change, 0, std::string(old_lines[old_line])});
    } else {
      ++line;
      rows.push_back({*change, line, std::string(new_lines[line - 1])});
    }
    if (*change != Change::Added) ++old_line;
  }
  return rows;
}

}  // namespace fusescope
