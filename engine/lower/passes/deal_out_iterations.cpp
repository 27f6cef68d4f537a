#include "lower/passes/deal_out_iterations.h"

#include <algorithm>
#include <map>
#include <set>

#include "kernel/tiles.h"
#include "lower/rewriting.h"

namespace fusescope::lowering {
namespace {

/// Buffers that share bytes move by the same number of them.
void copy_shared_buffers(ir::Program& program, ir::Block& work, const Expr& group) {
  std::map<ir::BufferId, Expr> strides;
  ir::for_each_statement(work, [&](const ir::Statement& statement) {
    const auto* allocate = statement.as<ir::Allocate>();
    if (allocate == nullptr || program.buffers[allocate->buffer].memory != Memory::Shared) return;
    const ir::Buffer& owner = program.buffers[program.owner_of(allocate->buffer)];
    strides[allocate->buffer] = ceil_div(owner.size * size_of(owner.type), ir::swizzle_alignment) *
                                (ir::swizzle_alignment / size_of(program.buffers[allocate->buffer].type));
  });
  for (const auto& [id, stride] : strides) {
    ir::Buffer& buffer = program.buffers[id];
    if (stride != buffer.size) buffer.shape.clear();
    if (!buffer.shape.empty()) buffer.shape.insert(buffer.shape.begin(), pingpong_groups);
    buffer.size = stride * pingpong_groups;
  }
  ir::for_each_block(work, [&](ir::Block& block) {
    for (ir::Statement& statement : block) {
      if (auto* barrier = statement.as<ir::Barrier>()) barrier->is_per_group = true;
      ir::rewrite_elements(statement, [&](ir::Element& element, bool) {
        if (const auto stride = strides.find(element.buffer); stride != strides.end())
          element.index = element.index + group * stride->second;
      });
    }
  });
}

bool needs_turn(const ir::Statement& statement) {
  bool found = false;
  ir::for_each_statement(statement, [&](const ir::Statement& inner) {
    found |= inner.as<ir::WaitFull>() != nullptr || inner.as<ir::Wgmma>() != nullptr;
  });
  return found;
}

/// The registers that the statement fills from inputs, if it does nothing else.
std::optional<ir::BufferId> only_loads(const ir::Program& program, const ir::Statement& statement) {
  std::set<ir::BufferId> others;
  bool reads_input = false;
  ir::for_each_access_within(statement, [&](const ir::Access& access) {
    const bool is_input = program.buffers[access.buffer].role == ir::Role::Input;
    reads_input |= is_input;
    if (!is_input) others.insert(access.buffer);
  });
  if (!reads_input || others.size() != 1 || ir::is_collective(statement)) return std::nullopt;
  return program.buffers[*others.begin()].memory == Memory::Local ? std::optional(*others.begin())
                                                                  : std::nullopt;
}

/// Such as a residual, which then arrives while the warpgroup waits for its turn and multiplies.
void start_loads_first(const ir::Program& program, ir::Block& body) {
  for (auto at = body.begin(); at != body.end() && at->as<ir::Let>() == nullptr; ++at) {
    const auto* allocate = at->as<ir::Allocate>();
    if (allocate != nullptr && at + 1 != body.end() && only_loads(program, at[1]) == allocate->buffer)
      std::rotate(body.begin(), at, at + 2);
  }
}

void take_turns(ir::For& loop, const Expr& group, const Origin& origin) {
  const ir::Reason reason{Why::OwnTile, origin};
  ir::Block body = std::exchange(loop.body, {});
  const auto insert = [&](ir::Block::iterator place, const Expr& condition, const ir::Intrinsic& intrinsic) {
    ir::Block guarded;
    append_if(guarded, {condition, reason}, {{intrinsic, origin}}, {}, origin);
    body.insert(place, guarded.begin(), guarded.end());
  };
  if (std::ranges::any_of(body, needs_turn)) {
    insert(std::ranges::find_if(body, needs_turn), less(0, loop.index), ir::WaitTurn{group, pingpong_groups});
    insert(std::ranges::find_last_if(body, needs_turn).begin() + 1, less(loop.index + 1, loop.extent),
           ir::PassTurn{(group + 1) % pingpong_groups});
  }
  append_if(loop.body, {equal(loop.index % pingpong_groups, group), reason}, std::move(body), {}, origin);
}

}  // namespace

void deal_out_iterations(ir::Program& program, ir::Block& work, const Expr& loop, const Expr& group,
                         const Origin& origin) {
  copy_shared_buffers(program, work, group);
  ir::for_each_block(work, [&](ir::Block& block) {
    for (ir::Statement& statement : block) {
      auto* own = statement.as<ir::For>();
      if (own == nullptr || own->index != loop) continue;
      start_loads_first(program, own->body);
      take_turns(*own, group, origin);
    }
  });
}

}  // namespace fusescope::lowering
