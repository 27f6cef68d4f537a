#include "analysis/access/instructions.h"

#include <algorithm>
#include <map>
#include <unordered_map>

namespace fusescope {
namespace {

constexpr int widest_instruction = 16;
constexpr int64_t most_offsets = 4096;

/// Each offset from the base that an access touches, with the first copy that does.
using CopiesByOffset = std::map<int64_t, int64_t>;

bool can_be_joined(const MemoryAccess& access) { return access.memory == Memory::Shared && !access.async; }
bool can_be_kept(const MemoryAccess& access) { return !access.writes && !access.async; }

/// The base in rounds of `copies` iterations of a loop, and what each iteration within one adds to it.
struct LoopRounds {
  Expr base;
  int64_t copies = 1;
  int64_t stride = 0;
};

std::optional<LoopRounds> in_rounds(const MemoryAccess& access, size_t id, int64_t copies) {
  const AccessCoordinate& loop = access.coordinates[id];
  const Expr round = copies < loop.extent ? index_symbol(id, loop.name, loop.extent / copies) : 0;
  const Expr copy = index_symbol(access.coordinates.size(), "copy", copies);
  const Expr whole = substitute(access.base, index_symbol(id, loop.name, loop.extent), round * copies + copy);
  const Expr start = substitute(whole, copy, 0);
  const Expr stride = substitute(whole, copy, 1) - start;
  if (!stride.is_constant() || mentions(whole - copy * stride, copy)) return std::nullopt;
  return LoopRounds{start, copies, stride.constant()};
}

/// The most iterations of a loop that the compiler sees as one base with constant offsets.
std::optional<LoopRounds> longest_rounds(const MemoryAccess& access, size_t id, const LoopFacts& loop) {
  const AccessCoordinate& coordinate = access.coordinates[id];
  const Expr symbol = index_symbol(id, coordinate.name, coordinate.extent);
  if (std::ranges::any_of(access.guards, [&](const Expr& guard) { return mentions(guard, symbol); }))
    return std::nullopt;
  if (!mentions(access.base, symbol)) {
    if (!can_be_kept(access)) return std::nullopt;
    const bool is_hoisted = loop.guards_outside == access.guards.size();
    return LoopRounds{access.base, is_hoisted ? coordinate.extent : loop.unrolled};
  }
  std::optional<LoopRounds> rounds = in_rounds(access, id, loop.unrolled);
  // A swizzle keeps short runs together.
  for (int64_t copies = widest_instruction / access.element_bytes; !rounds && copies > 1; copies /= 2) {
    if (can_be_joined(access) && loop.unrolled % copies == 0) rounds = in_rounds(access, id, copies);
  }
  return rounds;
}

/// Takes the loops whose copies differ only by a constant offset out of the base, from the innermost.
CopiesByOffset unroll_into_offsets(WrittenAccess& written) {
  MemoryAccess& access = written.access;
  CopiesByOffset offsets = {{0, 0}};
  int64_t copies_inside = 1;
  for (size_t depth = written.loops.size(); depth-- > 0 && (can_be_kept(access) || can_be_joined(access));) {
    const LoopFacts& loop = *written.loops[depth];
    if (!written.read_only && (loop.waits || loop.accessed.contains({access.buffer, !access.writes}))) break;
    const size_t id = warp_coordinate + 1 + depth;
    AccessCoordinate& coordinate = access.coordinates[id];
    const std::optional<LoopRounds> rounds = longest_rounds(access, id, loop);
    if (rounds && (rounds->stride == 0 || std::ssize(offsets) * rounds->copies <= most_offsets)) {
      access.base = rounds->base;
      coordinate.copies = rounds->copies;
      coordinate.stride = rounds->stride;
      const CopiesByOffset inner = offsets;
      for (int64_t k = 1; k < rounds->copies && rounds->stride != 0; ++k) {
        for (const auto& [offset, copy] : inner)
          offsets.emplace(offset + k * rounds->stride, copy + k * copies_inside);
      }
      copies_inside *= rounds->copies;
    }
    // What lies around a loop that stays a loop is no straight code.
    if (std::max(coordinate.copies, loop.unrolled) < coordinate.extent) break;
  }
  access.offset =
      access.base.is_constant() || access.base.kind() == ExprKind::Sum ? access.base.constant() : 0;
  access.base = access.base - access.offset;
  return offsets;
}

bool run_together(const WrittenAccess& first, const WrittenAccess& second) {
  const auto key = [](const MemoryAccess& access) {
    return std::tie(access.kernel, access.buffer, access.writes, access.async, access.count, access.guards);
  };
  const auto open_loops = [](const WrittenAccess& written) {
    std::vector<std::pair<const LoopFacts*, int64_t>> open;
    for (size_t depth = 0; depth < written.loops.size(); ++depth) {
      const AccessCoordinate& coordinate = written.access.coordinates[warp_coordinate + 1 + depth];
      if (coordinate.copies < coordinate.extent)
        open.emplace_back(written.loops[depth].get(), coordinate.copies);
    }
    return open;
  };
  return (can_be_kept(first.access) || can_be_joined(first.access)) && first.epoch == second.epoch &&
         key(first.access) == key(second.access) && open_loops(first) == open_loops(second);
}

struct GroupMember {
  WrittenAccess* written = nullptr;
  CopiesByOffset offsets;
};

void share_instructions(std::span<const GroupMember> group) {
  std::map<int64_t, std::pair<size_t, int64_t>> first_needs;  // The member and its copy, by offset.
  for (size_t member = 0; member < group.size(); ++member) {
    for (const auto& [offset, copy] : group[member].offsets)
      first_needs.try_emplace(group[member].written->access.offset + offset, member, copy);
  }
  const MemoryAccess& like = group.front().written->access;
  const auto is_whole = [&](int64_t start, int count) {
    if (like.base.multiple() % count != 0 || start % count != 0) return false;
    for (int k = 0; k < count; k += like.count) {
      if (!first_needs.contains(start + k)) return false;
    }
    return true;
  };
  for (auto next = first_needs.begin(); next != first_needs.end();) {
    const int64_t start = next->first;
    int count = can_be_joined(like) ? widest_instruction / like.element_bytes : like.count;
    while (count > like.count && !is_whole(start, count)) count /= 2;
    std::pair<size_t, int64_t> first = next->second;
    for (; next != first_needs.end() && next->first < start + count; ++next)
      first = std::min(first, next->second);
    for (size_t member = 0; member < group.size(); ++member) {
      MemoryAccess& access = group[member].written->access;
      const auto needed = group[member].offsets.lower_bound(start - access.offset);
      if (needed == group[member].offsets.end() || access.offset + needed->first >= start + count) continue;
      access.instructions.push_back(
          {start, count, group[first.first].written->access.statement, member == first.first, first.second});
    }
  }
}

}  // namespace

void form_instructions(std::span<WrittenAccess> accesses) {
  using Groups = std::vector<std::vector<GroupMember>>;
  std::map<ir::BufferId, std::unordered_map<Expr, Groups, ExprHash>> by_base;
  for (WrittenAccess& written : accesses) {
    GroupMember member{&written, unroll_into_offsets(written)};
    Groups& groups = by_base[written.access.buffer][written.access.base];
    auto group = std::ranges::find_if(groups, [&](const std::vector<GroupMember>& others) {
      return run_together(*others[0].written, written);
    });
    if (group == groups.end()) group = groups.emplace(group);
    group->push_back(std::move(member));
  }
  for (const auto& [buffer, bases] : by_base) {
    for (const auto& [base, groups] : bases) std::ranges::for_each(groups, share_instructions);
  }
}

}  // namespace fusescope
