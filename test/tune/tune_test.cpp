// The search, against evaluators whose times are known functions of the launch.
#include "tune/tune.h"

#include <gmock/gmock.h>

#include <atomic>
#include <cmath>
#include <set>
#include <thread>

#include "base/text.h"
#include "schedule/step_kinds.h"
#include "support/noted_steps.h"
#include "support/tiled_matmuls.h"
#include "tensor/inputs.h"

namespace fusescope {
namespace {

using testing::Contains;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;

int64_t threads_of(const Candidate& candidate) {
  return evaluate(candidate.program.kernels.at(0).launch[index_of(Parallel::TIDx)],
                  candidate.schedule.fusion->size_values());
}

struct PretendEvaluator : ScheduleEvaluator {
  std::function<Result<double>(const Candidate&)> time_of;
  std::function<bool(const Candidate&)> is_right = [](const Candidate&) { return true; };
  std::string card = "Pretend";
  std::atomic<int> timed = 0;

  explicit PretendEvaluator(decltype(time_of) given) : time_of(std::move(given)) {}
  Result<std::string> name(const std::stop_token&) override { return card; }
  Result<void> prepare(const Candidate&, const std::stop_token&) override { return {}; }
  Result<Score> time(const Candidate& candidate, const Allowance& allowance) override {
    if (allowance.stop.stop_requested()) return std::unexpected(cancelled());
    ++timed;
    return time_of(candidate).transform([](double time_us) { return Score{time_us}; });
  }
  Result<CheckSummary> check(const Candidate& candidate, const Allowance&) override {
    if (is_right(candidate)) return CheckSummary{CheckVerdict::Right};
    return std::unexpected(Diagnostic{.severity = Severity::Fault, .message = "wrong values"});
  }
};

/// Least at 512 threads, which is two changes from the start.
Result<double> bowl(const Candidate& candidate) {
  return 100 + 10 * std::abs(std::log2(static_cast<double>(threads_of(candidate)) / 512));
}

struct Tune : testing::Test {
  Schedule bare = scheduled("size N = 65536; input x f32[N]; y = exp(x); output y");
  NotedSteps start = {{steps::Split{"y", 0, 32}, "A warp."},
                      {steps::Parallelize{"y", 0, Parallel::BIDx}},
                      {steps::Parallelize{"y", 1, Parallel::TIDx}, "Coalesced."}};

  TuneReport tuned(std::vector<ScheduleEvaluator*> evaluators, TuneOptions options = {.seconds = 2}) {
    options.compilers = 1;
    return value_of(tune(bare.fusion, start, default_target(), evaluators, options));
  }

  /// With no clock involved: it is cancelled once so many are timed.
  TuneReport tuned_until(size_t count, std::vector<ScheduleEvaluator*> evaluators, TuneOptions options = {}) {
    std::stop_source stop;
    options.seconds = 600;
    options.stop = stop.get_token();
    options.progress = [&](const TuneReport& report) {
      if (report.timed.size() >= count) stop.request_stop();
    };
    return tuned(std::move(evaluators), options);
  }

  [[nodiscard]] NotedSteps with_threads(int threads) const {
    NotedSteps steps = start;
    steps[0].step = steps::Split{"y", 0, threads};
    return steps;
  }
};

TEST_F(Tune, RestructuresAScheduleAsNoSmallChangeCould) {
  bare = scheduled("input x bf16[256, 256]; input w bf16[256, 256]; n = neg(x); y = linear(n, w); output y");
  start = value_of(auto_schedule(bare, default_target())).steps;
  ASSERT_EQ(value_of(make_candidate(bare, start, default_target())).program.kernels.size(), 1U);
  PretendEvaluator likes_two(
      [](const Candidate& candidate) { return candidate.program.kernels.size() == 2 ? 50 : 100; });
  const TuneReport report = tuned_until(6, {&likes_two});
  EXPECT_THAT(report.winner().changes, Contains("with `n` stored"));
  EXPECT_EQ(report.auto_was_exact, false);
}

TEST_F(Tune, ClimbsToTheBestAndKeepsItWhenCancelled) {
  PretendEvaluator evaluator(bowl);
  const TuneReport report = tuned_until(60, {&evaluator});
  EXPECT_TRUE(report.cancelled);
  EXPECT_EQ(report.rounds, 0);
  EXPECT_EQ(lines_in(report.winner().steps), lines_in(with_threads(512)));
  EXPECT_EQ(report.winner().steps[0].note, "Tune changed this from `split y 0 32`, whose note was: A warp.");
  EXPECT_EQ(report.winner().steps[2].note, "Coalesced.");
}

TEST_F(Tune, MovesAKnobAsOneNumber) {
  const Steps rest = {"split y N threads*4 as block in_block", "split y in_block threads as turn thread",
                      "parallelize y block BIDx", "parallelize y thread TIDx"};
  start = noted({"knob threads 32", "knob spare 7"});
  std::ranges::copy(noted(rest), std::back_inserter(start));
  for (const Variation& variation : variations_of(bare, start, default_target()))
    EXPECT_TRUE(variation.replaced.empty() || variation.replaced.front().first == 0) << variation.what;
  PretendEvaluator evaluator(bowl);
  const Steps best = lines_in(tuned_until(60, {&evaluator}).winner().steps);
  EXPECT_EQ(best.front(), "knob threads 512");
  EXPECT_EQ(Steps(best.begin() + 2, best.end()), rest);
}

TEST_F(Tune, WhatFaultsOrIsWrongNeverWins) {
  PretendEvaluator evaluator([](const Candidate& candidate) -> Result<double> {
    if (threads_of(candidate) == 16)
      return std::unexpected(Diagnostic{Severity::Fault, "gpu-fault", "it faulted"});
    if (threads_of(candidate) == 8) throw InternalError("it threw");
    return bowl(candidate);
  });
  evaluator.is_right = [](const Candidate& candidate) { return threads_of(candidate) <= 128; };
  const TuneReport report = tuned_until(150, {&evaluator});
  EXPECT_EQ(to_string(report.winner().steps[0].step), "split y 0 128");
  const std::string told = join(report.failures, "\n", [](const Diagnostic& each) { return each.message; });
  EXPECT_THAT(told, testing::ContainsRegex("`split y 0 16` for `split y 0 [0-9]+`: it faulted"));
  EXPECT_THAT(told, HasSubstr("wrong values"));
}

TEST_F(Tune, AWrongStartIsAFailure) {
  PretendEvaluator evaluator(bowl);
  evaluator.is_right = [](const Candidate&) { return false; };
  EXPECT_EQ(tune(bare.fusion, start, default_target(), std::array<ScheduleEvaluator*, 1>{&evaluator}, {})
                .error()
                .message,
            "wrong values");
}

TEST_F(Tune, ALuckyFirstTimeDoesNotWinTheFinals) {
  std::map<int64_t, int> seen;
  PretendEvaluator evaluator([&](const Candidate& candidate) -> Result<double> {
    const int64_t threads = threads_of(candidate);
    const int turn = seen[threads]++;
    if (threads == 64) return turn == 0 ? 50 : 101;
    if (threads == 256) return turn % 2 == 1 ? 90 : 110;
    return threads == 128 ? 97 : 100;
  });
  const TuneReport report = tuned({&evaluator}, {.seconds = 600,
                                                 .searches = false,
                                                 .rivals = {{with_threads(64), {"lucky"}},
                                                            {with_threads(128), {"fast"}},
                                                            {with_threads(256), {"erratic"}}}});
  EXPECT_EQ(report.rounds, 5);
  ASSERT_EQ(report.best.size(), 1);
  EXPECT_THAT(report.best[0].changes, testing::ElementsAre("fast"));
  EXPECT_EQ(report.best[0].score.time_us, 97);
}

TEST_F(Tune, TheBudgetEndsASearchWhoseEvaluatorHangs) {
  struct Hanging : PretendEvaluator {
    using PretendEvaluator::PretendEvaluator;
    Result<Score> time(const Candidate& candidate, const Allowance& allowance) override {
      while (timed > 0 && !allowance.stop.stop_requested())
        std::this_thread::sleep_for(std::chrono::milliseconds(1));
      return PretendEvaluator::time(candidate, allowance);
    }
  } evaluator(bowl);
  const TuneReport report = tuned({&evaluator}, {.seconds = 0.2});
  EXPECT_FALSE(report.cancelled);
  EXPECT_THAT(report.best, IsEmpty());
}

TEST_F(Tune, GoesOnWithoutAnEvaluatorThatIsLostOrOfAnotherCard) {
  PretendEvaluator lost([](const Candidate&) -> Result<double> {
    return std::unexpected(Diagnostic{Severity::Unavailable, "worker-lost", "the line is dead"});
  });
  // It waits for the other to be lost, which could otherwise be left without work.
  PretendEvaluator sound([&](const Candidate& candidate) {
    while (threads_of(candidate) != 32 && lost.timed < 3) std::this_thread::yield();
    return bowl(candidate);
  });
  PretendEvaluator other(bowl);
  other.card = "Another";
  const TuneReport report = tuned_until(80, {&sound, &lost, &other});
  EXPECT_EQ(report.winner().score.time_us, 100);
  EXPECT_EQ(lost.timed, 3);
  EXPECT_EQ(other.timed, 0);
  EXPECT_EQ(std::ranges::count(report.failures, "gpu-lost", &Diagnostic::code), 2);
}

TEST_F(Tune, ShardsShareOutTheFirstChanges) {
  // All that differs from the start is so slow that nothing is varied further, and the search ends.
  const auto tried_by = [&](int shard, int shards) {
    std::multiset<Steps> tried;
    PretendEvaluator evaluator([&](const Candidate& candidate) {
      if (step_lines(candidate.schedule) == lines_in(start)) return 1.0;
      if (!tried.contains(step_lines(candidate.schedule))) tried.insert(step_lines(candidate.schedule));
      return 100.0;
    });
    tuned({&evaluator}, {.seconds = 600, .shard = shard, .shards = shards});
    return tried;
  };
  std::multiset<Steps> together;
  for (int shard = 0; shard < 3; ++shard) {
    std::multiset<Steps> own = tried_by(shard, 3);
    EXPECT_THAT(own, Not(IsEmpty()));
    together.merge(own);
  }
  for (const Steps& steps : tried_by(0, 1)) EXPECT_EQ(together.count(steps), 1) << join(steps, "; ");
}

TEST(Variations, ComeFromTheStepsWhoeverWroteThem) {
  const Schedule bare =
      scheduled("size M = 64; size N = 512; input x bf16[M, N]; e = exp(x); y = sum(e, axes=[1]); output y");
  const NotedSteps steps = noted({"split y 1 8", "split y 1 8", "parallelize y 0 BIDx",
                                  "parallelize y 2 TIDx", "parallelize y 3 unroll", "fold e"});
  Steps all;
  for (const Variation& variation : variations_of(bare, steps, default_target())) {
    all.push_back(variation.what);
    for (const Step& step : variation.added)
      EXPECT_FALSE(step.spec().traits.changes_numerics) << to_string(step);
  }
  EXPECT_THAT(
      all, testing::IsSupersetOf({"`split y 1 16` for `split y 1 8`", "`split y 1 4` for `split y 1 8` (2)",
                                  "splits by 16 for those by 8", "without `parallelize y 3 unroll`",
                                  "`parallelize y 3 unswitch` for `parallelize y 3 unroll`",
                                  "with `specialize N`", "with `split y 0 2`, `parallelize y 1 TIDy`"}));
  EXPECT_THAT(all, Not(Contains(HasSubstr("`parallelize y 0 BIDx`"))));
}

TEST(Variations, OfAMatmulChangeBothPipelinesAndWhoLoads) {
  const auto changes_to = [](const Steps& steps) {
    Steps all;
    for (const Variation& variation :
         variations_of(scheduled(matmul_of(256, 128, 320)), noted(steps), default_target()))
      all.push_back(variation.what);
    return all;
  };
  EXPECT_THAT(changes_to(wgmma_steps()),
              testing::IsSupersetOf({"pipelines of 4 for those of 3", "with `multicast b_tile`",
                                     "with `warp_specialize a_tile`", "`split y 2 128` for `split y 2 64`"}));
  EXPECT_THAT(changes_to(specialized_steps()),
              testing::IsSupersetOf({"without `multicast b_tile`", "without `warp_specialize y_sums`"}));
}

TEST(Variations, ReachTheStepsThatOnlyTheHardwareCanJudge) {
  const Schedule bare = scheduled(
      "size M = 64; size N = 8192; input x f32[M, N]; s = sum(x, axes=[1], keepdim=true); y = div(x, s); "
      "output y");
  const auto changes_to = [&](const Steps& steps, const Target& target) {
    Steps all;
    for (const Variation& variation : variations_of(bare, noted(steps), target))
      all.push_back(variation.what);
    return all;
  };
  Steps steps = {"split s 1 256",        "split s 1 2 outer", "parallelize s 0 BIDx", "parallelize s 1 BIDy",
                 "parallelize s 3 TIDx", "propagate s",       "parallelize_like s"};
  EXPECT_THAT(changes_to(steps, default_target()),
              testing::IsSupersetOf({"with `cluster s`", "with `launch_bounds s 8`",
                                     "with `launch_bounds s 3`", "with `reverse y 2`", "with `reverse y 0`",
                                     "with `cache_hint x evict_first in y`", "with `cache_hint y l2_only`"}));
  EXPECT_THAT(changes_to(steps, value_of(find_target("sm_80"))), Not(Contains("with `cluster s`")));
  steps.insert(steps.end(), {"cluster s", "launch_bounds s 4"});
  EXPECT_THAT(changes_to(steps, default_target()),
              testing::IsSupersetOf({"without `cluster s`", "`split s 1 4 outer` for `split s 1 2 outer`",
                                     "`launch_bounds s 5` for `launch_bounds s 4`"}));
}

}  // namespace
}  // namespace fusescope
