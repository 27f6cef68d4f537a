// Compiler threads turn the frontier's proposals into candidates, and each evaluator's thread takes them from
// there.
#include "tune/tune.h"

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>
#include <utility>

#include "base/hash.h"
#include "base/text.h"
#include "base/threads.h"
#include "lower/lower.h"
#include "schedule/step.h"
#include "tune/finals.h"
#include "tune/frontier.h"
#include "tune/restructurings.h"

namespace fusescope {
namespace {

using namespace autoschedule;
using Clock = std::chrono::steady_clock;
using Lock = std::unique_lock<std::mutex>;

constexpr size_t most_finalists = 4;
constexpr size_t most_results = 3;
/// A smaller gain is not worth a check, and waits for the finals.
constexpr double least_gain = 0.998;
/// What a change that fails is taken to do to the time.
constexpr double failure_ratio = 10;
constexpr int most_losses_in_a_row = 3;

double seconds_since(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

/// Turns what a thread's work throws into its result.
template <class Work>
auto guarded(Work work) -> decltype(work()) try {
  return work();
} catch (const std::exception& error) {
  return std::unexpected(as_bug(error));
}

uint64_t digest_of(const Candidate& candidate) {
  uint64_t digest = hash_text(candidate.cuda);
  for (const ir::Kernel& kernel : candidate.program.kernels) {
    for (const int64_t size : evaluate(kernel.launch, candidate.schedule.fusion->size_values()))
      digest = hash_mix(digest, size);
  }
  return digest;
}

class Search {
 public:
  Search(const std::shared_ptr<const Fusion>& fusion, const Target& target, const TuneOptions& options)
      : unscheduled_(unscheduled(fusion)), target_(target), options_(options), rivals_(options.rivals) {}

  Result<TuneReport> run(const NotedSteps& start, std::span<ScheduleEvaluator* const> offered) {
    return enlist(offered).and_then([&] { return evaluate_start(start); }).transform([&] {
      const std::stop_callback cancel(options_.stop, [this] { end_.request_stop(); });
      const std::stop_callback wind_up(end_.get_token(), [this] { searching_.request_stop(); });
      const std::jthread alarm([this](const std::stop_token& done) {
        if (sleep_until(options_.seconds, done)) end_.request_stop();
      });
      // A compiler stops only between its phases, so the finals do not wait for these.
      const std::vector<std::jthread> compilers = start_compilers();
      explore();
      if (!end_.stop_requested() && !evaluators_.empty()) conclude(*evaluators_.front());
      const Lock lock(mutex_);
      if (!options_.searches && !(rivals_.empty() && in_flight_ == 0))
        note("rivals-left", "not all were timed", {.message = "the time ran out"});
      report_.cancelled = options_.stop.stop_requested();
      report_.seconds = seconds_since(began_);
      return report_;
    });
  }

 private:
  struct Ready {
    Proposal proposal;
    std::shared_ptr<const Candidate> candidate;
    bool met_a_loss = false;
  };

  Result<void> enlist(std::span<ScheduleEvaluator* const> offered) {
    ensure(!offered.empty(), "Tune is given an evaluator");
    std::optional<Diagnostic> absent;
    for (ScheduleEvaluator* const evaluator : offered) {
      Result<std::string> name = evaluator->name(options_.stop);
      if (name && !evaluators_.empty() && *name != report_.card) {
        name = std::unexpected(
            Diagnostic{.message = cat("times on ", *name, " and on ", report_.card, " do not compare")});
      }
      if (name) {
        report_.card = *name;
        evaluators_.push_back(evaluator);
      } else {
        note("gpu-lost", "a GPU was left out", name.error());
        if (!absent) absent = name.error();
      }
    }
    if (evaluators_.empty()) return std::unexpected(*absent);
    preparer_ = evaluators_.front();
    return {};
  }

  Result<void> evaluate_start(const NotedSteps& steps) {
    ScheduleEvaluator& evaluator = *evaluators_.front();
    allowance_ = {.limit_seconds = options_.time_limit_seconds, .stop = options_.stop};
    const auto built = build(steps);
    if (!built) return std::unexpected(built.error());
    const Result<CheckSummary> checked = evaluator.check(**built, allowance_);
    if (!checked) return std::unexpected(checked.error());
    const Clock::time_point timing_began = Clock::now();
    const Result<Score> score = evaluator.time(**built, allowance_);
    if (!score) return std::unexpected(score.error());
    timing_cost_ = seconds_since(timing_began);

    // Enough runs to keep the inputs out of the cache, and little patience with what is far slower.
    const double seconds = score->time_us / 1e6;
    allowance_ = {std::min(options_.time_limit_seconds, std::max(1.0, 8 * seconds)),
                  std::clamp(300 * seconds, 0.02, 1.0), end_.get_token()};
    report_.start = {.steps = steps, .score = *score, .check = *checked};
    start_ = *built;
    codes_.insert(digest_of(*start_));
    if (options_.searches) {
      report_.start.lineage = lineage_of(unscheduled_, steps, target_, {.cache = &lowered_});
      if (report_.start.lineage) report_.auto_was_exact = report_.start.lineage->exact;
      std::vector<Variation> first = changes_to(report_.start, true);
      // Dealt out in turn, so that each shard gets its share of the likely ones.
      std::ranges::stable_sort(first, {}, &Variation::promise);
      std::vector<Variation> own;
      for (size_t at = options_.shard; at < first.size(); at += options_.shards) own.push_back(first[at]);
      frontier_.add(report_.start, std::move(own));
    }
    report_.timed.push_back({seconds_since(began_), score->time_us});
    publish();
    return {};
  }

  [[nodiscard]] std::vector<Variation> changes_to(const Tuned& tuned, bool is_start = false) const {
    std::vector<Variation> all = variations_of(unscheduled_, tuned.steps, target_);
    if (tuned.lineage || is_start)
      std::ranges::move(restructurings_of(tuned.lineage), std::back_inserter(all));
    return all;
  }

  Result<std::shared_ptr<const Candidate>> build(Tuned& tuned) const {
    if (!tuned.lineage) return build(tuned.steps);
    return write_lineage(*tuned.lineage, unscheduled_, target_, {.cache = &lowered_})
        .and_then([&](NotedSteps steps) { return build(tuned.steps = std::move(steps)); });
  }

  [[nodiscard]] Result<std::shared_ptr<const Candidate>> build(const NotedSteps& steps) const {
    return make_candidate(unscheduled_, steps, target_, &lowered_).transform([](Candidate candidate) {
      return std::make_shared<const Candidate>(std::move(candidate));
    });
  }

  std::vector<std::jthread> start_compilers() {
    const int cores = host_cores();
    const int count = options_.compilers > 0 ? options_.compilers : std::max(cores - 1, 1);
    most_in_flight_ = count + 2 * static_cast<int>(evaluators_.size());
    std::vector<std::jthread> threads;
    while (std::ssize(threads) < count) threads.emplace_back([this] { compile_proposals(); });
    return threads;
  }

  void explore() {
    // The finals, and the checks that they may call for, come out of the same budget.
    const double finals =
        evaluators_.front()->is_noisy() ? (most_finalists + 1) * (final_rounds + 2) * timing_cost_ + 0.5 : 0;
    const double until = options_.seconds - std::min(finals, 0.4 * options_.seconds);
    std::vector<std::jthread> threads;
    for (ScheduleEvaluator* const evaluator : std::vector(evaluators_))
      threads.emplace_back([this, evaluator] { serve(*evaluator); });
    sleep_until(until, searching_.get_token());
    searching_.request_stop();
  }

  /// False if it was woken early.
  bool sleep_until(double seconds, const std::stop_token& stop) const {
    std::mutex own;
    Lock lock(own);
    std::condition_variable_any().wait_until(lock, stop, began_ + std::chrono::duration<double>(seconds),
                                             [] { return false; });
    return !stop.stop_requested();
  }

  /// None once the search is over.
  std::optional<Proposal> next_proposal(Lock& lock) {
    std::optional<Proposal> next;
    const auto can_go_on = [&] {
      if (in_flight_ >= most_in_flight_ || searching_.stop_requested()) return false;
      if (rivals_.empty()) {
        next = frontier_.take();
      } else {
        next = {std::move(rivals_.back())};
        rivals_.pop_back();
      }
      return next || in_flight_ == 0;
    };
    changed_.wait(lock, searching_.get_token(), can_go_on);
    if (next) ++in_flight_;
    return next;
  }

  void compile_proposals() {
    Lock lock(mutex_);
    while (std::optional<Proposal> proposal = next_proposal(lock)) {
      lock.unlock();
      const auto built = guarded([&] { return build(proposal->tuned); });
      const Result<void> prepared =
          built.and_then([&](const auto& candidate) { return prepare(*candidate); });
      lock.lock();
      if (prepared) {
        ready_.push_back({std::move(*proposal), *built});
      } else {
        dismiss(*proposal, prepared.error());
        --in_flight_;
      }
      changed_.notify_all();
    }
    lock.unlock();
    searching_.request_stop();
  }

  Result<void> prepare(const Candidate& candidate) {
    const uint64_t digest = digest_of(candidate);
    if (const Lock lock(mutex_); !codes_.insert(digest).second)
      return std::unexpected(Diagnostic{.severity = Severity::Refusal, .code = "same-code"});
    return guarded([&] { return preparer_->prepare(candidate, searching_.get_token()); });
  }

  void serve(ScheduleEvaluator& evaluator) {
    int losses = 0;
    size_t told = 0;
    Lock lock(mutex_);
    while (changed_.wait(lock, searching_.get_token(), [this] { return !ready_.empty(); }) &&
           !searching_.stop_requested()) {
      Ready ready = std::move(ready_.front());
      ready_.pop_front();
      lock.unlock();
      const Result<void> judged = guarded([&] { return try_out(evaluator, ready); });
      lock.lock();
      const bool is_lost = !judged && judged.error().severity == Severity::Unavailable;
      // Only once, since it may be the candidate that kills the worker.
      if (is_lost && !std::exchange(ready.met_a_loss, true)) {
        ready_.push_back(std::move(ready));
      } else {
        if (!judged && !(is_lost && options_.searches)) dismiss(ready.proposal, judged.error());
        --in_flight_;
      }
      changed_.notify_all();
      losses = is_lost ? losses + 1 : 0;
      if (losses == 1) {
        told = report_.failures.size();
        note("gpu-lost", "a GPU was lost", judged.error());
      }
      if (losses == most_losses_in_a_row) {
        report_.failures.at(told).notes = {"it did not come back, and was given up: " +
                                           judged.error().message};
        std::erase(evaluators_, &evaluator);
        if (evaluators_.empty()) searching_.request_stop();
        return;
      }
    }
  }

  Result<void> try_out(ScheduleEvaluator& evaluator, const Ready& ready) {
    const Result<Score> score = evaluator.time(*ready.candidate, allowance_);
    if (!score) return std::unexpected(score.error());
    Finalist entry{ready.proposal.tuned, ready.candidate};
    entry.tuned.score = *score;
    // One that is fast because it is wrong must not lead the search.
    if (Lock lock(mutex_); rank_of(entry.tuned) < least_gain * rank_of(report_.winner())) {
      lock.unlock();
      if (Result<void> right = check(entry, evaluator, allowance_); !right) return right;
    }
    std::vector<Variation> variations;
    if (options_.searches && score->time_us < 2 * report_.start.score.time_us)
      variations = changes_to(entry.tuned);

    const Lock lock(mutex_);
    if (entry.tuned.lineage) report_.auto_was_exact = entry.tuned.lineage->exact;
    frontier_.learn(ready.proposal, score->time_us);
    frontier_.add(entry.tuned, std::move(variations));
    report_.timed.push_back({seconds_since(began_), score->time_us});
    if (entry.tuned.check) keep_fastest(report_.best, entry.tuned, most_results, std::identity());
    keep_fastest(finalists_, entry, most_finalists, &Finalist::tuned);
    publish();
    return {};
  }

  static Result<void> check(Finalist& entry, ScheduleEvaluator& evaluator, const Allowance& allowance) {
    if (entry.tuned.check) return {};
    return evaluator.check(*entry.candidate, allowance).transform([&](CheckSummary found) {
      entry.tuned.check = std::move(found);
    });
  }

  template <class Entry, class Projection>
  static void keep_fastest(std::vector<Entry>& entries, const Entry& added, size_t most, Projection tuned) {
    entries.push_back(added);
    std::ranges::stable_sort(entries, {},
                             [&](const Entry& each) { return rank_of(std::invoke(tuned, each)); });
    if (entries.size() > most) entries.pop_back();
  }

  void conclude(ScheduleEvaluator& evaluator) {
    std::vector<Finalist> field = {{report_.start, start_}};
    field.insert(field.end(), finalists_.begin(), finalists_.end());
    const Allowance full{.limit_seconds = options_.time_limit_seconds, .stop = end_.get_token()};
    const int rounds = evaluator.is_noisy() && field.size() > 1 ? hold_finals(field, evaluator, full) : 0;
    if (rounds == 0) return;
    std::vector<Tuned> best;
    for (Finalist& finalist : std::span(field).subspan(1)) {
      if (best.size() == most_results) break;
      const Result<void> right = check(finalist, evaluator, full);
      const Lock lock(mutex_);
      if (right) {
        best.push_back(std::move(finalist.tuned));
      } else {
        dismiss({finalist.tuned}, right.error());
      }
    }
    // Those checked earlier stand if the budget ended before any of the others was.
    if (best.empty() && field.size() > 1) return;
    const Lock lock(mutex_);
    report_.start = field.front().tuned;
    report_.best = std::move(best);
    report_.rounds = rounds;
  }

  // These need the lock once there are threads.

  void dismiss(const Proposal& proposal, const Diagnostic& why) {
    if (why.severity == Severity::Note || end_.stop_requested()) return;
    // A rival was somebody's best, so its fate is always worth a word.
    const bool is_failure = why.severity == Severity::Fault || why.severity == Severity::Unavailable ||
                            why.severity == Severity::Bug;
    if (!is_failure && (options_.searches || why.code == "same-code")) {
      ++report_.skipped;
      return;
    }
    frontier_.learn(proposal, failure_ratio * proposal.parent_us);
    note("candidate-failed", cat("left out the schedule ", join(proposal.tuned.changes, ", ")), why);
  }

  void note(std::string code, const std::string& what, const Diagnostic& why) {
    report_.failures.push_back(
        {.severity = Severity::Note, .code = std::move(code), .message = cat(what, ": ", why.message)});
  }

  void publish() {
    report_.seconds = seconds_since(began_);
    if (options_.progress) options_.progress(report_);
  }

  const Clock::time_point began_ = Clock::now();
  const Schedule unscheduled_;
  const Target& target_;
  mutable LoweringCache lowered_;
  const TuneOptions& options_;
  ScheduleEvaluator* preparer_ = nullptr;
  std::shared_ptr<const Candidate> start_;
  Allowance allowance_;
  double timing_cost_ = 0;  ///< Seconds, for one turn of the finals.
  int most_in_flight_ = 0;
  std::stop_source searching_;  ///< Takes no more candidates.
  std::stop_source end_;        ///< Also interrupts a GPU.

  std::mutex mutex_;
  std::condition_variable_any changed_;
  std::vector<ScheduleEvaluator*> evaluators_;
  std::vector<Tuned> rivals_;
  Frontier frontier_;
  std::set<uint64_t> codes_;
  std::deque<Ready> ready_;
  int in_flight_ = 0;
  std::vector<Finalist> finalists_;
  TuneReport report_;
};

}  // namespace

Result<TuneReport> tune(const std::shared_ptr<const Fusion>& fusion, const NotedSteps& start,
                        const Target& target, std::span<ScheduleEvaluator* const> evaluators,
                        const TuneOptions& options) {
  return guarded([&] { return Search(fusion, target, options).run(start, evaluators); });
}

}  // namespace fusescope
