// A part is the kernels that share ops in Auto's schedule or in the winner. Its file holds the keys of both,
// and the winner's steps with numbers for names, so that it fits the same kernels in any fusion.
#include "tune/remembered.h"

#include <algorithm>
#include <filesystem>
#include <format>
#include <nlohmann/json.hpp>
#include <ranges>
#include <set>

#include "analysis/analysis_cache.h"
#include "autoschedule/regions.h"
#include "base/failure.h"
#include "base/files.h"
#include "base/hash.h"
#include "base/text.h"
#include "base/user_folders.h"
#include "schedule/find_uses.h"
#include "schedule/step.h"
#include "schedule/step_table.h"
#include "schedule/step_text.h"

namespace fusescope {
namespace {

using Names = std::vector<std::string>;
using ParameterKind = StepParameter::Kind;

struct Entry {
  Names keys;                              ///< Of Auto's kernels,
  std::vector<std::vector<size_t>> names;  ///< and the numbers of the names in each.
  Names tuned_keys;
  Names steps;
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Entry, keys, names, tuned_keys, steps)

struct Kernels {
  NotedSteps steps;
  Schedule schedule;
  Lowered lowered;
  Names keys;
  std::vector<Names>
      names;  ///< Of the fusion's tensors and sizes, in an order that follows from the kernel alone.
};

Result<Kernels> kernels_of(const std::shared_ptr<const Fusion>& fusion, NotedSteps steps,
                           const Target& target, LoweringCache* cache) try {
  Kernels found{std::move(steps), unscheduled(fusion)};
  found.schedule = or_fail(apply_steps(found.schedule, bare_steps(found.steps))).schedule;
  const Schedule& schedule = found.schedule;
  found.lowered = or_fail(lower_launchable(schedule, target, {.cache = cache}));
  for (const KernelKey& key : kernel_keys(found.lowered.program, fusion->size_values()))
    found.keys.push_back(std::format("{:016x}", hash_text(cat(key.text, target.name, target.card))));
  found.names.resize(found.keys.size());
  for (const StageId stage : running_order(schedule)) {
    const int kernel = found.lowered.tensors[schedule.stages[stage].tensor()].kernel;
    std::vector<TensorId> tensors = schedule.stages[stage].results();
    for (const Read& read : schedule.nest->stages[stage].reads.reads) tensors.push_back(read.tensor);
    for (const TensorId tensor : kernel < 0 ? std::vector<TensorId>() : tensors) {
      if (tensor.index() >= fusion->tensors.size()) continue;
      found.names[kernel].push_back(schedule.tensors[tensor].name);
      for (const Expr& size : symbols_in(product(schedule.tensors[tensor].shape)))
        found.names[kernel].push_back(size.symbol().name);
    }
  }
  return found;
} catch (const Failure& failure) {
  return std::unexpected(failure.why.front());
}

std::set<int> kernels_with(const Kernels& kernels, const std::string& name) {
  const Schedule& schedule = kernels.schedule;
  const TensorId tensor = schedule.find(name);
  if (kernels.lowered.tensors[tensor].kernel >= 0) return {kernels.lowered.tensors[tensor].kernel};
  std::set<int> found;
  for (const StageId reader : stored_readers(schedule, *schedule.nest, {tensor}))
    found.insert(kernels.lowered.tensors[schedule.stages[reader].tensor()].kernel);
  found.erase(-1);
  return found;
}

/// The steps that concern a kernel that is `wanted`, or all of them. A list of tensors is cut down to those.
NotedSteps steps_for(const Kernels& kernels, const std::function<bool(int)>& wanted) {
  const auto concerns = [&](const std::string& name) {
    const std::set<int> own = kernels_with(kernels, name);
    return own.empty() || std::ranges::any_of(own, wanted);
  };
  NotedSteps found;
  for (NotedStep noted : kernels.steps) {
    const StepParameter& first = noted.step.spec().parameters.front();
    const Names tensors = tensors_in(noted.step);
    if (first.kind == ParameterKind::Tensor && first.repeated && !tensors.empty()) {
      StepArguments list = first.get(noted.step);
      std::erase_if(list, [&](const StepArgument& name) { return !concerns(std::get<std::string>(name)); });
      if (list.empty()) continue;
      first.set(noted.step, list);
    } else if (!tensors.empty() && !concerns(tensors.back())) {
      continue;
    }
    found.push_back(std::move(noted));
  }
  return found;
}

Step renamed(const Step& step,
             const std::function<std::string(const std::string&, ParameterKind)>& name_for) {
  return with_arguments(step, [&](const StepParameter& parameter, StepArgument& argument) {
    auto* word = std::get_if<std::string>(&argument);
    if (auto* loop = std::get_if<LoopRef>(&argument); loop != nullptr && !loop->name.empty())
      word = &loop->name;
    if (word != nullptr && parameter.kind != ParameterKind::Choice && parameter.kind != ParameterKind::Flag &&
        parameter.kind != ParameterKind::NewAxis && parameter.kind != ParameterKind::NewKnob)
      *word = name_for(*word, parameter.kind);
  });
}

bool names_a_loop(ParameterKind kind) {
  return kind == ParameterKind::Axis || kind == ParameterKind::Position;
}
std::string numbered(size_t number) { return cat("name_", number); }

Entry part_of(const Kernels& automatic, std::span<const int> own, const Kernels& tuned,
              std::span<const int> theirs) {
  Entry part;
  std::map<std::string, size_t> numbers;
  const auto number_of = [&](const std::string& name) {
    return numbers.try_emplace(name, numbers.size()).first->second;
  };
  for (const int kernel : own) {
    part.keys.push_back(automatic.keys[kernel]);
    part.names.push_back(
        std::ranges::to<std::vector>(automatic.names[kernel] | std::views::transform(number_of)));
  }
  for (const int kernel : theirs) part.tuned_keys.push_back(tuned.keys[kernel]);
  const SizeValues sizes = tuned.schedule.fusion->size_values();
  for (const NotedStep& noted :
       steps_for(tuned, [&](int kernel) { return std::ranges::contains(theirs, kernel); })) {
    part.steps.push_back(to_string(renamed(noted.step, [&](const std::string& name, ParameterKind kind) {
      return names_a_loop(kind) && !sizes.contains(name) ? name : numbered(number_of(name));
    })));
  }
  return part;
}

std::string path_of(const std::string& folder, const std::string& key) {
  return cat(folder, '/', key, ".json");
}

/// The kernels that the part replaces, from `first` on, and the names that its numbers then stand for.
std::optional<std::pair<std::set<int>, std::map<std::string, std::string>>> match(const Entry& part,
                                                                                  const Kernels& kernels,
                                                                                  int first) {
  std::set<int> taken;
  std::map<std::string, std::string> names;
  for (const auto& [key, numbers] : std::views::zip(part.keys, part.names)) {
    const auto fits = [&](int kernel) {
      const auto agrees = [&](size_t number, const std::string& name) {
        const auto known = names.find(numbered(number));
        return known == names.end() || known->second == name;
      };
      return kernels.keys[kernel] == key && !taken.contains(kernel) &&
             std::ranges::equal(numbers, kernels.names[kernel], agrees);
    };
    const auto later =
        std::views::iota(first, taken.empty() ? first + 1 : static_cast<int>(kernels.keys.size()));
    const auto kernel = std::ranges::find_if(later, fits);
    if (kernel == later.end()) return std::nullopt;
    taken.insert(*kernel);
    for (const auto& [number, name] : std::views::zip(numbers, kernels.names[*kernel]))
      names[numbered(number)] = name;
  }
  return std::pair(taken, names);
}

/// Collects the remembered steps for all of a schedule's kernels.
struct Replacement {
  std::set<int> replaced;
  NotedSteps steps;
  Names keys;

  void add(const Entry& part, const Kernels& kernels, int first, bool exact) {
    auto matched = match(part, kernels, first);
    if (!matched ||
        std::ranges::any_of(matched->first, [&](int kernel) { return replaced.contains(kernel); }))
      return;
    std::map<std::string, std::string>& names = matched->second;
    NotedSteps own;
    for (const std::string& line : part.steps) {
      const Step step = or_fail(parse_step(line));
      if (exact && step.spec().traits.changes_numerics) return;
      own.push_back({renamed(step,
                             [&](const std::string& name, ParameterKind kind) {
                               if (kind == ParameterKind::NewTensor)
                                 names[name] =
                                     unused_name(kernels.schedule, cat("tuned_", first, '_', names.size()));
                               return names.contains(name) ? names.at(name) : name;
                             }),
                     "Tune found this for the same kernel on this card."});
    }
    replaced.merge(matched->first);
    steps.insert(steps.end(), own.begin(), own.end());
    keys.insert(keys.end(), part.tuned_keys.begin(), part.tuned_keys.end());
  }
};

}  // namespace

std::string tuned_folder() {
  const std::string config = user_config_folder();
  return config.empty() ? "" : config + "/tuned";
}

Result<int> remember(const std::string& folder, const std::shared_ptr<const Fusion>& fusion,
                     const Target& target, const TuneReport& report) try {
  if (folder.empty() || report.best.empty() || !report.auto_was_exact) return 0;
  LoweringCache cache;
  const AutoSchedule written =
      or_fail(auto_schedule(unscheduled(fusion), target, {*report.auto_was_exact, &cache}));
  const std::array sides = {or_fail(kernels_of(fusion, written.steps, target, &cache)),
                            or_fail(kernels_of(fusion, report.winner().steps, target, &cache))};
  autoschedule::Regions regions(*fusion);
  std::array<autoschedule::KernelOps, 2> ops;
  for (size_t side = 0; side < 2; ++side)
    regions.join_each(ops[side] = autoschedule::kernel_ops(sides[side].schedule, sides[side].lowered));
  std::map<size_t, std::array<std::vector<int>, 2>> kernels;
  for (size_t side = 0; side < 2; ++side) {
    for (size_t k = 0; k < ops[side].size(); ++k) {
      if (!ops[side][k].empty())
        kernels[regions.of(ops[side][k].front())][side].push_back(static_cast<int>(k));
    }
  }
  std::error_code ignored;  // The write that follows reports it.
  std::filesystem::create_directories(folder, ignored);
  int kept = 0;
  for (const auto& [own, theirs] : std::views::values(kernels)) {
    const Entry part = part_of(sides[0], own, sides[1], theirs);
    if (own.empty() || part.keys == part.tuned_keys) continue;
    or_fail(write_file(path_of(folder, part.keys.front()), nlohmann::json(part).dump() + '\n'));
    ++kept;
  }
  return kept;
} catch (const Failure& failure) {
  return std::unexpected(failure.why.front());
}

AutoSchedule with_remembered(const std::string& folder, AutoSchedule written, const Target& target,
                             const AutoOptions& options, std::vector<Diagnostic>& notes) {
  const std::shared_ptr<const Fusion> fusion = written.schedule.fusion;
  const Result<Kernels> automatic = kernels_of(fusion, written.steps, target, options.cache);
  if (!automatic) return written;
  const auto note = [&](std::string message, const std::string& file = {}) {
    notes.push_back({.severity = Severity::Note,
                     .code = "not-remembered",
                     .message = std::move(message),
                     .place = {.file = file}});
  };
  Replacement replacement;
  for (int kernel = 0; kernel < std::ssize(automatic->keys); ++kernel) {
    const std::string path = path_of(folder, automatic->keys[kernel]);
    if (!file_exists(path)) continue;
    try {
      replacement.add(nlohmann::json::parse(or_fail(read_file(path))).get<Entry>(), *automatic, kernel,
                      options.exact);
    } catch (const nlohmann::json::exception& error) {
      note(cat("this result of Tune is left out, and may be deleted: ", error.what()), path);
    } catch (const Failure& failure) {
      note(cat("this result of Tune is left out, and may be deleted: ", failure.why.front().message), path);
    }
  }
  if (replacement.replaced.empty()) {
    note(cat("Tune has no result for any of these kernels on the ", target.card));
    return written;
  }
  NotedSteps steps =
      steps_for(*automatic, [&](int kernel) { return !replacement.replaced.contains(kernel); });
  steps.insert(steps.end(), replacement.steps.begin(), replacement.steps.end());
  Result<Kernels> tuned = kernels_of(fusion, std::move(steps), target, options.cache);
  if (!tuned || !std::ranges::all_of(replacement.keys, [&](const std::string& key) {
        return std::ranges::contains(tuned->keys, key);
      })) {
    note(cat("Tune's results are left out, since here ",
             tuned ? "their steps give other kernels than were timed" : tuned.error().message));
    return written;
  }
  return {.schedule = std::move(tuned->schedule), .steps = std::move(tuned->steps)};
}

}  // namespace fusescope
