#include "workspace/views/step_groups.h"

#include <algorithm>
#include <ranges>

#include "schedule/step_table.h"

namespace fusescope {
namespace {

constexpr size_t most_ungrouped_steps = 40;
/// A shorter run is only a part of the one before it.
constexpr size_t shortest_run = 3;

enum class Phase : uint8_t { Rewrite, Loops, Copies, WholeKernel };
constexpr EnumTable<Phase> phase_titles = {{{Phase::Rewrite, "Rewriting the ops"},
                                            {Phase::Loops, "Tiles and threads"},
                                            {Phase::Copies, "Copies and pipelines"},
                                            {Phase::WholeKernel, "The whole kernel"}}};

struct Placed {
  NodeId node;
  int kernel = -1;
  Phase phase = Phase::Loops;
};

Placed place_of(const Analysis& analysis, size_t position) {
  const Schedule& schedule = *analysis.schedule;
  const Step& step = schedule.steps[position];
  const std::string_view name = step.spec().name;
  const std::vector<std::string> names = tensors_in(step);
  const bool copies = name.starts_with("cache_") && name != "cache_hint";
  // The copy that a step makes is named second.
  const TensorId subject = names.empty() ? TensorId() : schedule.find(names[copies ? 1 : 0]);
  Placed placed{analysis.step_nodes[position],
                subject && analysis.kernel_count() > 1 ? analysis.kernel_of[subject] : -1};
  const StageId stage = subject ? schedule.tensors[subject].stage : StageId();
  if (!stage || name == "fold" ||
      (step.spec().traits.changes_numerics && name != "tensorize" && name != "skip"))
    return {placed.node, -1, Phase::Rewrite};
  if (step.spec().family == "Whole kernels") {
    placed.phase = Phase::WholeKernel;
  } else if (copies || (!schedule.stages[stage].parts.front().source && !schedule.tensors[subject].output)) {
    placed.phase = Phase::Copies;
  }
  return placed;
}

/// Gives each short run the value of the run before it.
template <class Key>
void smooth(std::span<Placed> steps, Key Placed::* key) {
  for (size_t first = 0, end = 0; first < steps.size(); first = end) {
    while (end < steps.size() && steps[end].*key == steps[first].*key) ++end;
    for (size_t k = first; first > 0 && end - first < shortest_run && k < end; ++k)
      steps[k].*key = steps[first - 1].*key;
  }
}

std::vector<NodeId> nodes_of(std::span<const Placed> steps) {
  std::vector<NodeId> nodes;
  for (const Placed& step : steps) nodes.push_back(step.node);
  return nodes;
}

}  // namespace

std::vector<StepGroup> step_groups(const Analysis& analysis) {
  if (analysis.step_nodes.size() <= most_ungrouped_steps) return {};
  std::vector<Placed> steps;
  for (size_t position = 0; position < analysis.step_nodes.size(); ++position) {
    const int before = steps.empty() ? -1 : steps.back().kernel;
    if (steps.emplace_back(place_of(analysis, position)).kernel < 0) steps.back().kernel = before;
  }
  smooth(steps, &Placed::kernel);
  std::vector<StepGroup> groups;
  for (const auto of_kernel :
       std::views::chunk_by(steps, [](const Placed& a, const Placed& b) { return a.kernel == b.kernel; })) {
    const int kernel = of_kernel.front().kernel;
    const int parent = analysis.kernel_count() > 1 ? static_cast<int>(groups.size()) : -1;
    if (parent >= 0)
      groups.push_back(
          {kernel < 0 ? "All kernels" : cat("Kernel ", kernel + 1), kernel, -1, nodes_of(of_kernel)});
    if (parent >= 0 && of_kernel.size() <= most_ungrouped_steps / 2) continue;
    smooth(of_kernel, &Placed::phase);
    for (const auto phase :
         std::views::chunk_by(of_kernel, [](const Placed& a, const Placed& b) { return a.phase == b.phase; }))
      groups.push_back({std::string(phase_titles[phase.front().phase]), kernel, parent, nodes_of(phase)});
  }
  return groups;
}

}  // namespace fusescope
