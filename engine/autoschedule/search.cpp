// A round changes one decision in each of many kernels at once, and credits each change with the kernels that
// it altered. So the rounds are as few for 32 layers as for one.
#include "autoschedule/search.h"

#include <algorithm>
#include <cmath>
#include <ranges>
#include <set>

#include "analysis/analysis_cache.h"
#include "analysis/cost/estimate.h"
#include "autoschedule/cut_costs.h"
#include "autoschedule/regions.h"
#include "base/failure.h"
#include "schedule/find_uses.h"

namespace fusescope::autoschedule {
namespace {

/// The usual choice stays unless another is estimated to take less than this share of its time.
double share_to_beat(Decision::Kind kind) { return kind == Decision::Kind::Knob ? 0.88 : 0.92; }
constexpr double least_gain_us = 0.5;
/// No knob brings a kernel nearer to its floor than this.
double best_possible_us(const KernelEstimate& kernel) { return 1.25 * kernel.floor_us + 3; }

/// Counted, and not timed, so that every machine writes the same steps.
int most_drafts(const Fusion& fusion) {
  constexpr int64_t ops_drafted = 1400;
  return static_cast<int>(std::clamp<int64_t>(ops_drafted / (std::ssize(fusion.ops) + 1), 1, 8));
}

struct Weighed {
  Draft draft;
  std::vector<KernelEstimate> kernels;
  KernelOps ops;
  double time_us = 0;
};

/// The estimate knows rates better than latencies, so what is in place gets the benefit of some doubt.
double hopeful_us(const KernelEstimate& kernel) {
  constexpr double doubt = 0.25;
  double rates = kernel.limits_us.at(Bottleneck::Launch);
  for (const auto& [limit, time] : kernel.limits_us)
    rates = limit == Bottleneck::Latency ? rates : std::max(rates, time);
  return kernel.time_us * std::pow(rates / kernel.time_us, doubt);
}

std::map<size_t, double> region_times(Regions& regions, const Weighed& weighed, bool is_hopeful = false) {
  std::map<size_t, double> sums;
  for (const auto& [kernel, ops] : std::views::zip(weighed.kernels, weighed.ops)) {
    if (!ops.empty()) sums[regions.of(ops.front())] += is_hopeful ? hopeful_us(kernel) : kernel.time_us;
  }
  return sums;
}

struct Change {
  const Decision* decision = nullptr;
  const Decision::Option* option = nullptr;
  std::vector<OpId> ops;  ///< Those that it is known to touch.
};

class ChoiceSearch {
 public:
  ChoiceSearch(const Schedule& begun, const Target& target, const AutoOptions& options, Draft first)
      : begun_(begun), target_(target), options_(options), best_(weigh(std::move(first))) {}

  AutoSchedule run() && {
    for (drafts_left_ = most_drafts(*begun_.fusion); drafts_left_ > 0;) {
      const std::vector<Change> changes = next_changes();
      if (changes.empty()) break;
      try_out(changes);
    }
    AutoSchedule written = std::move(best_.draft.written);
    for (const RunnerUp& other : std::views::values(left_)) {
      const auto decision = std::ranges::find(written.decisions, other.key, &Decision::key);
      if (decision != written.decisions.end() && decision->taken.value != other.option.value)
        written.runners_up.push_back(other);
    }
    std::ranges::stable_sort(written.runners_up, {},
                             [](const RunnerUp& other) { return other.time_us - other.against_us; });
    note_costs(written, target_);
    return written;
  }

 private:
  using Tried = std::pair<ChoiceKey, int64_t>;

  Weighed weigh(Draft draft) {
    const Schedule& schedule = draft.written.schedule;
    TimeEstimate estimate = estimate_time(draft.lowered.program, schedule.fusion->size_values(), target_,
                                          {.progress = options_.progress, .cache = &cache_});
    if (options_.progress.cancelled()) fail(cancelled());
    KernelOps ops = kernel_ops(schedule, draft.lowered);
    return {std::move(draft), std::move(estimate.kernels), std::move(ops), estimate.time_us};
  }

  std::optional<Weighed> draft_with(std::span<const Change> changes) {
    --drafts_left_;
    Choices choices = best_.draft.written.choices;
    for (const Change& change : changes) choices[change.decision->key] = change.option->value;
    Result<Draft> draft = write_draft(begun_, target_, options_, choices);
    return draft ? std::optional(weigh(*std::move(draft))) : std::nullopt;
  }

  [[nodiscard]] std::vector<OpId> ops_touched(const Decision& decision) const {
    const Schedule& schedule = best_.draft.written.schedule;
    const TensorId tensor = schedule.find(decision.key.tensor);
    if (!tensor) return {};
    std::vector<StageId> stages;
    if (decision.kind == Decision::Kind::Partition)
      stages = stored_readers(schedule, *schedule.nest, {tensor});
    stages.push_back(schedule.tensors[tensor].stage);
    std::vector<OpId> ops;
    if (tensor.index() < schedule.fusion->tensors.size())
      ops.push_back(schedule.fusion->tensors[tensor].producer);
    for (const StageId stage : stages) {
      const int kernel = stage ? best_.draft.lowered.tensors[schedule.stages[stage].tensor()].kernel : -1;
      if (kernel >= 0 && !best_.ops[kernel].empty()) ops.push_back(best_.ops[kernel].front());
    }
    std::erase(ops, OpId());
    return ops;
  }

  /// For each region, the first untried option that could gain enough.
  [[nodiscard]] std::vector<Change> next_changes() const {
    Regions regions(*begun_.fusion);
    regions.join_each(best_.ops);
    std::map<size_t, double> excess;
    for (const auto& [kernel, ops] : std::views::zip(best_.kernels, best_.ops)) {
      if (!ops.empty())
        excess[regions.of(ops.front())] += std::max(kernel.time_us - best_possible_us(kernel), 0.0);
    }
    std::map<size_t, double> times = region_times(regions, best_);
    std::vector<const Decision*> decisions;
    decisions.reserve(best_.draft.written.decisions.size());
    for (const Decision& decision : best_.draft.written.decisions) decisions.push_back(&decision);
    std::ranges::stable_sort(decisions, {}, &Decision::kind);
    std::set<size_t> busy;
    std::vector<Change> changes;
    for (const Decision* decision : decisions) {
      const auto option = std::ranges::find_if(decision->others, [&](const Decision::Option& other) {
        return !tried_.contains({decision->key, other.value});
      });
      if (option == decision->others.end()) continue;
      std::vector<OpId> ops = ops_touched(*decision);
      std::set<size_t> own;
      for (const OpId op : ops) own.insert(regions.of(op));
      double time = 0;
      double to_win = 0;
      for (const size_t region : own) {
        time += times[region];
        to_win += excess[region];
      }
      // Another partition has other floors.
      if (decision->kind == Decision::Kind::Partition) to_win = time - best_possible_us({});
      if (to_win <= time * (1 - share_to_beat(decision->kind)) ||
          std::ranges::any_of(own, [&](size_t region) { return busy.contains(region); }))
        continue;
      busy.merge(own);
      changes.push_back({decision, &*option, std::move(ops)});
    }
    return changes;
  }

  void try_out(std::span<const Change> changes) {
    for (const Change& change : changes) {
      tried_.insert({{change.decision->key, change.option->value},
                     {change.decision->key, change.decision->taken.value}});
    }
    std::optional<Weighed> trial = draft_with(changes);
    if (!trial) return;
    Regions regions(*begun_.fusion);
    regions.join_each(best_.ops);
    regions.join_each(trial->ops);
    for (const Change& change : changes) regions.join(change.ops);
    std::map<size_t, double> before = region_times(regions, best_);
    std::map<size_t, double> hoped = region_times(regions, best_, true);
    std::map<size_t, double> after = region_times(regions, *trial);
    std::map<size_t, int> sharing;
    for (const Change& change : changes) ++sharing[regions.of(change.ops.front())];
    std::vector<Change> gains;
    for (const Change& change : changes) {
      const size_t region = regions.of(change.ops.front());
      const double was = before[region];
      const double is = after[region];
      const bool gains_time =
          is < hoped[region] * share_to_beat(change.decision->kind) && is < was - least_gain_us;
      if (gains_time) gains.push_back(change);
      if (is == was || sharing[region] > 1) continue;
      const Decision::Option& loser = gains_time ? change.decision->taken : *change.option;
      left_[{change.decision->key, loser.value}] = {change.decision->key, loser, gains_time ? was : is,
                                                    gains_time ? is : was};
    }
    if (gains.empty()) return;
    if (gains.size() < changes.size()) trial = draft_with(gains);
    if (trial && trial->time_us < best_.time_us) best_ = *std::move(trial);
  }

  const Schedule& begun_;
  const Target& target_;
  const AutoOptions& options_;
  AnalysisCache cache_;
  Weighed best_;
  int drafts_left_ = 0;
  std::set<Tried> tried_;
  std::map<Tried, RunnerUp> left_;
};

}  // namespace

AutoSchedule search(const Schedule& begun, const Target& target, const AutoOptions& options, Draft first) {
  if (first.written.decisions.empty()) {
    note_costs(first.written, target);
    return std::move(first.written);
  }
  return ChoiceSearch(begun, target, options, std::move(first)).run();
}

}  // namespace fusescope::autoschedule
