#include "lower/passes/share_windows.h"

#include <algorithm>
#include <map>
#include <ranges>

#include "base/text.h"
#include "lower/rewriting.h"

namespace fusescope::lowering {
namespace {

constexpr int64_t longest_step = 9;
constexpr int64_t most_window_elements = 80;

/// A load of `start + offset + step * lane`, in the terms of its window.
struct Tap {
  ir::Statement* statement = nullptr;
  Expr index;
  int64_t offset = 0;
  ir::Predicate predicate;
};

struct SharedWindow {
  ir::BufferId buffer;
  Expr start;
  int64_t step = 1;
  int widest = 1;
  std::vector<Tap> taps;
};

void add_tap(std::vector<SharedWindow>& windows, const VectorLoop& loop, const ir::Access& access, Tap tap) {
  if (access.writes || !mentions(access.index, loop.lane) || mentions(access.index, loop.is_inner)) return;
  const Expr start = substitute(access.index, loop.lane, 0);
  const Expr step = substitute(access.index, loop.lane, 1) - start;
  if (!step.is_constant() || step.constant() < 1 || step.constant() > longest_step ||
      !(access.index - start - step * loop.lane).is(0))
    return;
  const int widest = loop.widest(access);
  if (widest == 0) return;
  for (SharedWindow& window : windows) {
    if (window.buffer != access.buffer || window.step != step.constant()) continue;
    const Expr offset = start - window.start;
    const auto overlaps = [&](const Tap& other) {
      return std::abs(offset.constant() - other.offset) < window.step * loop.width;
    };
    if (!offset.is_constant() || std::ranges::none_of(window.taps, overlaps)) continue;
    tap.offset = offset.constant();
    return window.taps.push_back(std::move(tap));
  }
  windows.push_back({access.buffer, start, step.constant(), widest, {std::move(tap)}});
}

void find_windows(const VectorLoop& loop, ir::Block& block, const ir::Predicate& predicate,
                  std::vector<SharedWindow>& windows) {
  if (mentions(predicate.condition(), loop.is_inner)) return;
  for (ir::Statement& statement : block) {
    if (auto* branch = statement.as<ir::If>())
      find_windows(loop, branch->then, predicate & branch->predicate, windows);
    if (!statement.as<ir::Store>() && !statement.as<ir::Let>()) continue;
    ir::for_each_access(statement, [&](const ir::Access& access) {
      add_tap(windows, loop, access, {&statement, access.index, 0, predicate});
    });
  }
}

/// By their offsets, when each element is needed. Empty if for one of them no tap's test covers the others'.
using Needs = std::map<int64_t, ir::Predicate>;

Needs needs_of(const VectorLoop& loop, const SharedWindow& window) {
  Needs needs;
  for (const Tap& tap : window.taps) {
    for (int64_t lane = 0; lane < loop.width; ++lane) {
      ir::Predicate own = tap.predicate;
      own.rewrite([&](const Expr& test) { return substitute(test, loop.lane, lane); });
      if (own.is_false()) continue;
      ir::Predicate& known = needs.try_emplace(tap.offset + window.step * lane, own).first->second;
      if (own.condition() == known.condition() || implies(own.condition(), known.condition())) continue;
      if (!implies(known.condition(), own.condition())) return {};
      known = std::move(own);
    }
  }
  return needs;
}

struct Alignment {
  int count = 1;      ///< Of a wide load.
  int64_t first = 0;  ///< The last aligned offset that is not beyond the first needed one.
};

Alignment alignment_of(const SharedWindow& window, const Needs& needs) {
  const int64_t least = needs.begin()->first;
  for (int count = window.widest; count > 1; count /= 2) {
    for (int64_t first = least; first > least - count; --first) {
      if ((window.start + first).multiple() % count == 0) return {count, first};
    }
  }
  return {1, least};
}

/// Loads `count` elements from `offset` on: at once where all are needed, and else in halves.
void load_piece(Code& code, const Needs& needs, const ir::Element& target, const ir::Element& source,
                int64_t offset, int count, CacheHint hint) {
  const auto within = std::ranges::subrange(needs.lower_bound(offset), needs.lower_bound(offset + count));
  if (within.empty()) return;
  const ir::Predicate& needed = within.front().second;
  const auto is_alike = [&](const auto& need) { return need.second.condition() == needed.condition(); };
  if (std::ranges::distance(within) < count || !std::ranges::all_of(within, is_alike)) {
    load_piece(code, needs, target, source, offset, count / 2, hint);
    return load_piece(code, needs, target, source, offset + count / 2, count / 2, hint);
  }
  for (const ir::BufferId end : {target.buffer, source.buffer}) {
    ir::Buffer& buffer = code.program().buffers[end];
    buffer.alignment = std::max(buffer.alignment, count * size_of(buffer.type));
  }
  const ir::Element to{target.buffer, target.index + offset};
  const ir::Element from{source.buffer, source.index + offset};
  code.when(needed, [&](Code& inside) {
    if (count == 1) return inside.store(to, inside.load(from));
    inside.add(ir::Copy{to, from, count, false, hint});
  });
}

void share(const VectorLoop& loop, const SharedWindow& window, Code& before) {
  const auto is_first = [](const Tap& tap) { return tap.offset == 0; };
  if (std::ranges::all_of(window.taps, is_first)) return;
  const Needs needs = needs_of(loop, window);
  if (needs.empty()) return;
  const auto [count, first] = alignment_of(window, needs);
  const int64_t size = (needs.rbegin()->first - first + count) / count * count;
  if (size > most_window_elements) return;

  const ir::Buffer like = before.program().buffers[window.buffer];
  const ir::BufferId held = before.allocate(cat(like.name, "_window"), like.type, Memory::Local, size);
  const CacheHint hint = count > 1 ? loop.hint_for(window.buffer) : CacheHint::Normal;
  for (int64_t offset = first; offset < first + size; offset += count)
    load_piece(before, needs, {held, -first}, {window.buffer, window.start}, offset, count, hint);
  for (const Tap& tap : window.taps) {
    ir::rewrite_elements(*tap.statement, [&](ir::Element& element, bool /*writes*/) {
      if (element.buffer == window.buffer && element.index == tap.index)
        element = {held, loop.lane * window.step + (tap.offset - first)};
    });
  }
}

}  // namespace

void share_windows(const VectorLoop& loop, ir::Block& body, Code& before) {
  std::vector<SharedWindow> windows;
  find_windows(loop, body, {}, windows);
  for (const SharedWindow& window : windows) share(loop, window, before);
}

}  // namespace fusescope::lowering
