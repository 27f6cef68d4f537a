#include "tune/what_next.h"

#include <algorithm>
#include <ranges>

#include "analysis/analysis_cache.h"
#include "analysis/cost/estimate.h"
#include "base/failure.h"
#include "base/text.h"
#include "schedule/step.h"
#include "tune/first_steps.h"
#include "tune/restructurings.h"

namespace fusescope {
namespace {

constexpr double least_worth_telling = 0.97;
/// Candidates times steps, which bounds the time for a large fusion.
constexpr int64_t most_replayed_steps = 20000;

class Adviser {
 public:
  Adviser(const std::shared_ptr<const Fusion>& fusion, const NotedSteps& steps, const Target& target,
          const NextOptions& options)
      : steps_(steps),
        target_(target),
        options_(options),
        automatic_{.cache = options.lowered != nullptr ? options.lowered : &lowered_,
                   .progress = options.progress},
        after_{unscheduled(fusion)} {
    for (const NotedStep& noted : steps)
      after_.push_back(or_fail(apply_step(after_.back(), noted.step)).schedule);
  }

  WhatNext advise() {
    const TimeEstimate now = or_fail(estimate_of(after_.back()));
    found_ = {.time_us = now.time_us, .floor_us = now.floor_us};
    std::vector<Variation> variations = candidates();
    Progress::Task task(options_.progress, "weighing steps", std::ssize(variations));
    for (Variation& variation : variations) {
      if (options_.progress.cancelled()) fail(cancelled());
      const Result<NotedSteps> steps =
          variation.rewritten ? write_lineage(*variation.rewritten, after_.front(), target_, automatic_)
                              : applied(variation);
      if (steps) weigh(variation.what, *steps);
      task.advance();
    }
    keep_best();
    return std::move(found_);
  }

 private:
  [[nodiscard]] std::vector<Variation> candidates() const {
    const std::optional<Lineage> lineage = lineage_of(after_.front(), steps_, target_, automatic_);
    std::vector<Variation> all = restructurings_of(lineage);
    if (!lineage) {
      all.front().rewritten->exact = false;
      all.front().what = "with Auto's steps in place of these";
      std::ranges::move(first_steps(after_.back(), target_, automatic_), std::back_inserter(all));
    }
    std::ranges::move(variations_of(after_.front(), steps_, target_), std::back_inserter(all));
    std::ranges::stable_sort(all, {}, &Variation::promise);
    all.resize(
        std::min<size_t>(all.size(), std::max<int64_t>(most_replayed_steps / (std::ssize(steps_) + 1), 8)));
    return all;
  }

  [[nodiscard]] NotedSteps applied(const Variation& variation) const {
    return variation.applied_to(steps_, "The estimate");
  }

  Result<TimeEstimate> estimate_of(const Schedule& schedule) {
    Result<Lowered> lowered =
        lower_launchable(schedule, target_, {.cache = automatic_.cache, .progress = options_.progress});
    if (!lowered) return std::unexpected(std::move(lowered.error()));
    return estimate_time(lowered->program, schedule.fusion->size_values(), target_,
                         {.progress = options_.progress,
                          .cache = options_.analysed != nullptr ? options_.analysed : &analysed_});
  }

  void weigh(const std::string& what, const NotedSteps& steps) {
    const auto kept = static_cast<size_t>(
        std::ranges::mismatch(steps, steps_, {}, &NotedStep::step, &NotedStep::step).in1 - steps.begin());
    const std::vector<Step> rest = bare_steps(std::span(steps).subspan(kept));
    const Result<TimeEstimate> estimate =
        apply_steps(after_[kept], rest).and_then([&](const Applied& applied) {
          return estimate_of(applied.schedule);
        });
    if (!estimate) return;
    ++found_.tried;
    if (estimate->time_us < least_worth_telling * found_.time_us)
      found_.suggestions.push_back({what, steps, kept, estimate->time_us});
  }

  /// Of several values for one step, and of equal kernels, only the first is told.
  void keep_best() {
    std::ranges::stable_sort(found_.suggestions, {}, [](const Suggestion& one) {
      return std::pair(two_digits(one.time_us), one.steps.size());
    });
    std::vector<Suggestion> best;
    for (Suggestion& one : found_.suggestions) {
      const auto is_like = [&](const Suggestion& other) {
        const bool edit_alike =
            one.kept < steps_.size() && one.kept == other.kept && one.steps.size() == other.steps.size();
        return edit_alike || one.time_us == other.time_us;
      };
      if (best.size() < options_.count && std::ranges::none_of(best, is_like)) best.push_back(std::move(one));
    }
    found_.suggestions = std::move(best);
  }

  const NotedSteps& steps_;
  const Target& target_;
  const NextOptions& options_;
  LoweringCache lowered_;
  AnalysisCache analysed_;
  AutoOptions automatic_;
  std::vector<Schedule> after_;  ///< Each number of steps.
  WhatNext found_;
};

}  // namespace

Result<WhatNext> what_next(const std::shared_ptr<const Fusion>& fusion, const NotedSteps& steps,
                           const Target& target, const NextOptions& options) try {
  return Adviser(fusion, steps, target, options).advise();
} catch (const Failure& failure) {
  return std::unexpected(failure.why.front());
}

}  // namespace fusescope
