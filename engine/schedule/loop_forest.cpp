#include "schedule/loop_forest.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

namespace fusescope {
namespace {

/// Names what a stage belongs to at a depth: a loop, or where it has none that deep, itself.
int64_t group_at(const Nest& nest, StageId stage, size_t depth) {
  const std::vector<LoopId>& path = nest.stages[stage].path;
  return depth < path.size() ? path[depth].value : -1 - stage.value;
}

}  // namespace

std::optional<LoopForest::Clash> LoopForest::type_twice(StageId stage) const {
  std::array<bool, 6> bound{};
  const std::vector<LoopId>& path = nest_.stages[stage].path;
  for (size_t depth = 0; depth < path.size(); ++depth) {
    const Parallel type = nest_.loops[path[depth]].parallel;
    if (is_launched(type) && std::exchange(bound[index_of(type)], true)) {
      return Clash{Clash::Kind::TypeTwice, stage, static_cast<int>(depth), type};
    }
  }
  return std::nullopt;
}

std::optional<LoopForest::Clash> LoopForest::bind(LoopId id, int depth, Parallel type, bool padded) {
  Loop& loop = nest_.loops[id];
  if (type == Parallel::Serial || (type == loop.parallel && padded <= loop.padded)) return std::nullopt;
  if (loop.parallel != Parallel::Serial && loop.parallel != type) {
    return Clash{Clash::Kind::Types, {}, depth, type, loop.parallel};
  }
  undo_.emplace_back([this, id, before = loop.parallel, was_padded = loop.padded] {
    nest_.loops[id].parallel = before;
    nest_.loops[id].padded = was_padded;
  });
  loop.parallel = type;
  loop.padded = padded;
  for (const StageId stage : loop.stages) {
    if (auto clash = type_twice(stage)) return clash;
  }
  return std::nullopt;
}

// Searches upstream, where few stages have their place yet.
StageId LoopForest::stage_between(LoopId from, LoopId to, int depth) const {
  struct Visit {
    StageId stage;
    StageId last_outside;  ///< On its way to `to`.
  };
  const StageId first = nest_.loops[to].stages.front();
  std::unordered_set<int64_t> seen{to.value};
  std::vector<Visit> pending;
  for (const StageId stage : nest_.loops[to].stages) pending.push_back({stage});
  while (!pending.empty()) {
    const auto [stage, last_outside] = pending.back();
    pending.pop_back();
    for (const Read& read : nest_.stages[stage].reads.reads) {
      const StageId producer = schedule_.tensors[read.tensor].stage;
      if (read.kind != Read::Kind::Stored || !producer || !placed_[producer]) continue;
      // What lies outside the enclosing loop depends on nothing in it.
      if (nest_.common_depth(first, producer) < depth) continue;
      const int64_t group = group_at(nest_, producer, depth);
      if (group == from.value && last_outside) return last_outside;
      if (group == from.value || !seen.insert(group).second) continue;
      for (const StageId member : group < 0 ? std::span(&producer, 1) : nest_.loops[LoopId(group)].stages) {
        pending.push_back({member, last_outside ? last_outside : producer});
      }
    }
  }
  return {};
}

std::optional<LoopForest::Clash> LoopForest::fuse(StageId a, StageId b, int depth,
                                                  std::vector<StageId>& moved) {
  for (int k = nest_.common_depth(a, b); k < depth; ++k) {
    if (std::cmp_greater_equal(k, nest_.stages[b].path.size())) return Clash{Clash::Kind::Extents, b, k};
    LoopId kept = nest_.stages[a].path[k];
    LoopId gone = nest_.stages[b].path[k];
    if (nest_.loops[kept].extent != nest_.loops[gone].extent) return Clash{Clash::Kind::Extents, b, k};
    for (const StageId between : {stage_between(kept, gone, k), stage_between(gone, kept, k)}) {
      if (between) return Clash{Clash::Kind::Between, between, k};
    }
    if (nest_.loops[kept].stages.size() < nest_.loops[gone].stages.size()) std::swap(kept, gone);
    std::vector<StageId>& members = nest_.loops[kept].stages;
    undo_.emplace_back([this, kept, gone, k, count = members.size()] {
      std::vector<StageId>& all = nest_.loops[kept].stages;
      nest_.loops[gone].stages.assign(all.begin() + static_cast<ptrdiff_t>(count), all.end());
      all.resize(count);
      for (const StageId stage : nest_.loops[gone].stages) nest_.stages[stage].path[k] = gone;
    });
    const std::vector<StageId> joining = std::exchange(nest_.loops[gone].stages, {});
    for (const StageId stage : joining) {
      nest_.stages[stage].path[k] = kept;
      members.push_back(stage);
      moved.push_back(stage);
    }
    if (auto clash = bind(kept, k, nest_.loops[gone].parallel, nest_.loops[gone].padded)) return clash;
    for (const StageId stage : joining) {
      if (auto clash = type_twice(stage)) return clash;
    }
  }
  return std::nullopt;
}

std::optional<LoopForest::Clash> LoopForest::place(StageId stage, StageId reader) {
  StageNest& placed = nest_.stages[stage];
  const RunDomain& domain = placed.domain;
  const Stage& declared = schedule_.stages[stage];
  placed_[stage] = true;
  undo_.emplace_back([this, stage, count = nest_.loops.size()] {
    for (const LoopId loop : nest_.stages[stage].path) nest_.loops[loop].stages.pop_back();
    nest_.stages[stage].path.clear();
    placed_[stage] = false;
    nest_.loops.resize(count);
  });
  for (int k = 0; std::cmp_less(k, domain.loops.size()); ++k) {
    const Origin origin{.tensor = declared.tensor(), .axis = domain.own[domain.loops[k]]};
    placed.path.push_back(k < domain.depth
                              ? nest_.stages[reader].path[k]
                              : nest_.loops.add({.extent = domain.loop(k).extent, .origin = origin}));
    nest_.loops[placed.path.back()].stages.push_back(stage);
  }
  for (int k = 0; std::cmp_less(k, domain.loops.size()); ++k) {
    const AxisId own = domain.own[domain.loops[k]];
    if (!own) continue;
    const Axis& axis = declared.domain.axes[own];
    if (auto clash = bind(placed.path[k], k, axis.parallel, axis.padded)) return clash;
  }
  return type_twice(stage);
}

void LoopForest::undo() {
  for (; !undo_.empty(); undo_.pop_back()) undo_.back()();
}

void LoopForest::order_stages(const std::vector<StageId>& stages, size_t depth) {
  struct Group {
    std::vector<StageId> stages;
    std::vector<size_t> readers;
    int waiting_for = 0;
  };
  std::unordered_map<int64_t, size_t> number;
  std::vector<Group> groups;
  // Numbered from the end, so that a group stands where its last stage does.
  for (auto stage = stages.rbegin(); stage != stages.rend(); ++stage) {
    const auto [entry, is_new] = number.try_emplace(group_at(nest_, *stage, depth), groups.size());
    if (is_new) groups.emplace_back();
  }
  for (const StageId stage : stages) {
    const size_t own = number[group_at(nest_, stage, depth)];
    groups[own].stages.push_back(stage);
    for (const Use& use : nest_.stages[stage].uses) {
      const auto reader = number.find(group_at(nest_, use.reader, depth));
      if (reader == number.end() || reader->second == own) continue;
      groups[own].readers.push_back(reader->second);
      ++groups[reader->second].waiting_for;
    }
  }
  std::vector<size_t> ready;
  for (size_t group = 0; group < groups.size(); ++group) {
    if (groups[group].waiting_for == 0) ready.push_back(group);
  }
  std::ranges::make_heap(ready);
  size_t done = 0;
  for (; !ready.empty(); ++done) {
    std::ranges::pop_heap(ready);
    const Group& group = groups[ready.back()];
    ready.pop_back();
    if (group.stages.size() == 1) nest_.sequence.push_back(group.stages.front());
    if (group.stages.size() > 1) order_stages(group.stages, depth + 1);
    for (const size_t reader : group.readers) {
      if (--groups[reader].waiting_for > 0) continue;
      ready.push_back(reader);
      std::ranges::push_heap(ready);
    }
  }
  ensure(done == groups.size(), "shared loops depend on each other");
}

void LoopForest::finish() {
  std::vector<StageId> running = schedule_.order;
  std::erase_if(running, [&](StageId stage) { return !nest_.stages[stage].runs; });
  order_stages(running, 0);
}

}  // namespace fusescope
