#include "driver/smaller_tiles.h"

#include <algorithm>

#include "base/text.h"
#include "schedule/knobs.h"
#include "schedule/step.h"
#include "schedule/step_kinds.h"

namespace fusescope {
namespace {

/// Each try applies all the steps again, and lowers one kernel.
constexpr size_t most_applied_steps = 1500;
constexpr size_t most_offered = 3;
constexpr int64_t least_halved = 32;

struct Edit {
  size_t position = 0;
  Step step;
  std::string line;
};

/// The split with half its factor, or the knob that gives it with half its value.
std::optional<Edit> halved(const Schedule& schedule, size_t position, steps::Split split) {
  const Knob* const knob = find_knob(schedule, split.factor.formula);
  const int64_t value = knob != nullptr ? knob->value : split.factor.is_literal() ? split.factor.value : 0;
  if (split.outer || value < least_halved || value % 2 != 0) return std::nullopt;
  if (knob != nullptr) {
    return Edit{static_cast<size_t>(knob->step), steps::Knob{knob->name, value / 2},
                cat(set_knob_word, ' ', knob->name, ' ', value / 2)};
  }
  split.factor = value / 2;
  const int64_t number = position < schedule.step_numbers.size() ? schedule.step_numbers[position]
                                                                 : static_cast<int64_t>(position) + 1;
  return Edit{position, split, cat(edit_step_word, ' ', number, ' ', Step(split))};
}

bool leaves_no_problem(const Schedule& schedule, const Edit& edit, const Target& target,
                       LoweringCache* cache) {
  std::vector<Step> steps = steps_of(schedule);
  steps[edit.position] = edit.step;
  const Result<Lowered> lowered =
      apply_steps(unscheduled(schedule.fusion), steps).and_then([&](const Applied& applied) {
        return lower(applied.schedule, target, {.cache = cache});
      });
  return lowered && lowered->problems.empty();
}

}  // namespace

void add_smaller_tiles(std::vector<Diagnostic>& problems, const Schedule& schedule, const Lowered& lowered,
                       const Target& target, LoweringCache* cache) {
  const auto of_size = std::ranges::find_if(problems, [](const Diagnostic& one) {
    return one.code == "shared-too-large" || one.code == "too-many-registers";
  });
  if (of_size == problems.end() || of_size->highlights.empty()) return;
  const TensorId culprit = of_size->highlights.front().tensor;
  if (!culprit) return;
  std::vector<Fix> fixes;
  std::vector<std::string> tried;
  for (size_t position = 0; position < schedule.steps.size() && fixes.size() < most_offered; ++position) {
    const auto* split = schedule.steps[position].as<steps::Split>();
    if (split == nullptr ||
        lowered.tensors[schedule.find(split->tensor)].kernel != lowered.tensors[culprit].kernel)
      continue;
    const std::optional<Edit> edit = halved(schedule, position, *split);
    if (!edit || std::ranges::contains(tried, edit->line)) continue;
    if (tried.size() * schedule.steps.size() > most_applied_steps) break;
    tried.push_back(edit->line);
    if (leaves_no_problem(schedule, *edit, target, cache))
      fixes.push_back({edit->line, "halves that side of the tile, and all fits"});
  }
  of_size->fixes.insert(of_size->fixes.begin(), fixes.begin(), fixes.end());
  // Such a fix mends the other problems too, so it is told first.
  if (!fixes.empty()) std::rotate(problems.begin(), of_size, of_size + 1);
}

}  // namespace fusescope
