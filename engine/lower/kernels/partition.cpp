// Data that crosses blocks ends the kernel, unless a grid reduction carries it or its two ends share a loop.
#include "lower/kernels/partition.h"

#include <algorithm>
#include <set>

#include "base/text.h"
#include "lower/kernels/in_place.h"
#include "lower/plan/decisions.h"
#include "schedule/boundaries.h"
#include "schedule/updates.h"

namespace fusescope::lowering {
namespace {

/// The stages that share an outermost loop, and so a kernel.
struct TopGroup {
  std::vector<StageId> stages;
  Dimensions blocks;
  int level = 0;
  size_t component = 0;
};

struct GroupEdge {
  size_t from = 0;
  size_t to = 0;
  StageId producer;
  std::string cut;  ///< Why the two cannot share a kernel; empty if they can.
};

Dimensions blocks_of(const Plan& whole, StageId stage, bool reduced) {
  Dimensions found;
  for (int depth = 0; depth < whole.loop_count(stage); ++depth) {
    if (whole.nest.stages[stage].domain.loop(depth).is_reduction() == reduced)
      found = found | Dimensions::of(whole.loop(stage, depth).parallel);
  }
  return found & Dimensions::blocks();
}

std::vector<TopGroup> find_top_groups(const Plan& whole) {
  std::vector<TopGroup> groups;
  for (const StageId stage : whole.sequence) {
    if (groups.empty() || whole.nest.common_depth(groups.back().stages.back(), stage) == 0) {
      groups.push_back({.component = groups.size()});
    }
    groups.back().stages.push_back(stage);
    groups.back().blocks =
        groups.back().blocks | blocks_of(whole, stage, false) | blocks_of(whole, stage, true);
  }
  return groups;
}

std::string reason_to_cut(Plan& whole, StageId producer, const Use& use, const TopGroup& from,
                          const TopGroup& to) {
  const auto because = [&](const auto&... cause) {
    return cat("cut after ", whole.quoted(producer), ": ", cause...);
  };
  if (whole.schedule.stages[producer].is_cut()) {
    return because(whole.schedule.step_name(whole.schedule.stages[producer].cut_step), " asks for it");
  }
  if (whole.schedule.stages[producer].loops_over_source())
    return because(whole.quoted(use.reader), " needs all its writes to have ended");
  if (reads_base(whole.schedule, use.reader, whole.read(use)))
    return because(whole.quoted(use.reader), " starts from all of it");
  if (blocks_of(whole, producer, false) && (index_read(whole, producer, use) & Dimensions::blocks())) {
    return because(whole.quoted(use.reader), " reads what other blocks computed");
  }
  if (from.blocks == to.blocks) return {};
  if (blocks_of(whole, producer, true)) return because("it reduces across blocks");
  return because("it is computed once, not by every block of ", whole.quoted(use.reader));
}

/// Puts each edge after all that lead to its start.
void sort_edges(std::vector<GroupEdge>& edges, size_t groups) {
  std::vector<std::vector<size_t>> sources(groups);
  for (const GroupEdge& edge : edges) sources[edge.to].push_back(edge.from);
  std::vector<size_t> rank(groups);
  size_t ranked = 0;
  const auto visit = [&](this const auto& self, size_t group) -> void {
    if (rank[group] > 0) return;
    for (const size_t source : sources[group]) self(source);
    rank[group] = ++ranked;
  };
  for (size_t group = 0; group < groups; ++group) visit(group);
  std::ranges::stable_sort(edges, {}, [&](const GroupEdge& edge) { return rank[edge.from]; });
}

std::vector<GroupEdge> find_group_edges(Plan& whole, const std::vector<TopGroup>& groups,
                                        std::span<const InPlace> in_place) {
  Table<StageId, size_t> group_of(whole.schedule.stages.size());
  for (size_t group = 0; group < groups.size(); ++group) {
    for (const StageId stage : groups[group].stages) group_of[stage] = group;
  }
  std::vector<GroupEdge> edges;
  for (const StageId stage : whole.sequence) {
    for (const Use& use : whole.nest.stages[stage].uses) {
      const size_t from = group_of[stage];
      const size_t to = group_of[use.reader];
      if (from != to)
        edges.push_back({from, to, stage, reason_to_cut(whole, stage, use, groups[from], groups[to])});
    }
  }
  for (const auto& [update, readers] : in_place) {
    for (const StageId reader : readers) {
      edges.push_back(
          {group_of[reader], group_of[update], reader,
           cat("cut after ", whole.quoted(reader), ": ", whole.quoted(update), " overwrites what it reads")});
    }
  }
  for (const StageId stage : whole.sequence) {
    for (const StageId reader : resumed_after(whole.schedule, stage)) {
      if (group_of[stage] >= group_of[reader]) continue;
      edges.push_back({group_of[stage], group_of[reader], stage,
                       cat("cut after ", whole.quoted(stage), ": it goes to a boundary, whose result ",
                           whole.quoted(reader), " needs")});
    }
  }
  if (!in_place.empty() || !whole.schedule.fusion->boundaries.empty()) sort_edges(edges, groups.size());
  return edges;
}

/// Each group runs as late as its readers allow, which keeps most results out of global memory.
void assign_levels(std::vector<TopGroup>& groups, const std::vector<GroupEdge>& edges) {
  const auto gap = [](const GroupEdge& edge) { return edge.cut.empty() ? 0 : 1; };
  for (const GroupEdge& edge : edges)
    groups[edge.to].level = std::max(groups[edge.to].level, groups[edge.from].level + gap(edge));
  std::vector<bool> moved(groups.size());
  for (auto edge = edges.rbegin(); edge != edges.rend(); ++edge) {
    const int latest = groups[edge->to].level - gap(*edge);
    groups[edge->from].level = moved[edge->from] ? std::min(groups[edge->from].level, latest) : latest;
    moved[edge->from] = true;
  }
}

size_t component_of(std::vector<TopGroup>& groups, size_t group) {
  while (groups[group].component != group)
    group = groups[group].component = groups[groups[group].component].component;
  return group;
}

}  // namespace

std::vector<KernelStages> partition(Plan& whole) {
  std::vector<TopGroup> groups = find_top_groups(whole);
  const std::vector<InPlace> in_place = find_updates_in_place(whole.schedule, whole.sequence);
  const std::vector<GroupEdge> edges = find_group_edges(whole, groups, in_place);
  assign_levels(groups, edges);
  for (const GroupEdge& edge : edges) {
    if (groups[edge.from].level != groups[edge.to].level) continue;
    groups[component_of(groups, edge.to)].component = component_of(groups, edge.from);
  }

  // Unrelated work joins a kernel that is launched in just the same way, unless TMA tiles,
  // whose bytes are never reused, may fill its shared memory.
  const auto uses_tma = [&](std::span<const StageId> stages) {
    return std::ranges::any_of(
        stages, [&](StageId stage) { return whole.schedule.stages[stage].via == CopyVia::Tma; });
  };
  struct Candidate {
    int level = 0;
    std::vector<StageId> stages;
    std::array<Expr, 6> launch;
    std::string reason;
  };
  std::vector<Candidate> components(groups.size());
  for (size_t group = 0; group < groups.size(); ++group) {
    Candidate& component = components[component_of(groups, group)];
    component.level = groups[group].level;
    std::ranges::copy(groups[group].stages, std::back_inserter(component.stages));
  }
  for (const GroupEdge& edge : edges) {
    std::string& reason = components[component_of(groups, edge.to)].reason;
    if (reason.empty() && groups[edge.from].level + 1 == groups[edge.to].level) reason = edge.cut;
  }
  std::erase_if(components, [](const Candidate& component) { return component.stages.empty(); });
  std::ranges::stable_sort(components, {}, &Candidate::level);
  // Chained matmuls choose their tiles to fill a block's shared memory.
  const auto stays_alone = [&](const std::vector<StageId>& stages) {
    return uses_tma(stages) || std::ranges::count_if(stages, [&](StageId stage) {
                                 return whole.schedule.stages[stage].tensorized.has_value();
                               }) > 1;
  };
  std::vector<Candidate> kernels;
  for (Candidate& component : components) {
    component.launch = launch_of(whole, component.stages);
    const auto same_level = std::ranges::equal_range(kernels, component.level, {}, &Candidate::level);
    const auto twin = std::ranges::find_if(same_level, [&](const Candidate& kernel) {
      return kernel.launch == component.launch && !stays_alone(kernel.stages) &&
             !stays_alone(component.stages);
    });
    if (twin == same_level.end()) {
      kernels.push_back(std::move(component));
    } else {
      std::ranges::copy(component.stages, std::back_inserter(twin->stages));
    }
  }
  std::set<StageId> takers;
  for (const InPlace& one : in_place) takers.insert(one.update);
  std::vector<KernelStages> result;
  for (Candidate& kernel : kernels) {
    if (kernel.reason.empty() && !result.empty()) {
      kernel.reason = cat(whole.quoted(kernel.stages.back()),
                          uses_tma(kernel.stages)      ? " has TMA tiles, which share no kernel"
                          : stays_alone(kernel.stages) ? " follows chained matmuls, which share no kernel"
                                                       : " needs a launch of another shape");
    }
    result.push_back({kernel.stages, std::move(kernel.reason)});
    std::ranges::copy_if(kernel.stages, std::back_inserter(result.back().in_place),
                         [&](StageId stage) { return takers.contains(stage); });
  }
  return result;
}

}  // namespace fusescope::lowering
