// What next, remembered results and calibration.
#include <gmock/gmock.h>

#include <filesystem>

#include "analysis/cost/cliffs.h"
#include "base/files.h"
#include "base/text.h"
#include "support/noted_steps.h"
#include "tune/calibrate.h"
#include "tune/remembered.h"
#include "tune/what_next.h"

namespace fusescope {
namespace {

TimeEstimate estimated(const Schedule& start, const NotedSteps& steps,
                       const Target& target = default_target()) {
  return estimate_time(value_of(make_candidate(start, steps, target)).program, start.fusion->size_values(),
                       target);
}

TEST(WhatNext, OffersThreadsToAKernelWithNoneAndItsTimesAreThoseOfItsSteps) {
  const Schedule start = scheduled("input x f32[4096, 4096]; y = exp(x); output y");
  const NotedSteps steps = noted({"parallelize y 0 BIDx"});
  const WhatNext next = value_of(what_next(start.fusion, steps, default_target()));
  EXPECT_THAT(next.suggestions,
              testing::Contains(testing::Field(&Suggestion::what, testing::HasSubstr("TIDx"))));
  for (const Suggestion& one : next.suggestions) {
    EXPECT_EQ(one.time_us, estimated(start, one.steps).time_us) << one.what;
    EXPECT_LT(one.time_us, next.time_us);
  }
}

TEST(WhatNext, PromisesLittleForAKernelAtItsFloor) {
  const Schedule start = scheduled("input x f32[16777216]; y = neg(x); output y");
  const NotedSteps steps = value_of(auto_schedule(start, default_target())).steps;
  const WhatNext next = value_of(what_next(start.fusion, steps, default_target()));
  EXPECT_GT(next.tried, 10);
  for (const Suggestion& one : next.suggestions) EXPECT_GT(one.time_us, 0.9 * next.time_us) << one.what;
}

TEST(Cliffs, AreToldWithTheirCauseButArithmeticIsNone) {
  const Schedule start =
      scheduled("input a f32[2048, 2048]; input b f32[2048, 2048]; y = matmul(a, b); output y");
  const std::vector<Diagnostic> cliffs =
      find_cliffs(estimated(start, noted({"parallelize y 0 TIDx", "split y 0 32"})));
  ASSERT_EQ(cliffs.size(), 1U);
  EXPECT_THAT(cliffs[0].notes[0], testing::HasSubstr("1 of 132 multiprocessors"));
  const TimeEstimate good = estimated(start, value_of(auto_schedule(start, default_target())).steps);
  EXPECT_THAT(find_cliffs(good), testing::IsEmpty());
  EXPECT_EQ(find_cliffs(good, std::array{1e6}).size(), 1U);
}

struct Remembered : testing::Test {
  const std::string folder = cat(testing::TempDir(), "remembered_", getpid());
  std::vector<Diagnostic> notes;

  Remembered() {
    const Schedule start = scheduled("size N = 65536; input x f32[N]; e = exp(x); y = neg(e); output y");
    TuneReport report{.auto_was_exact = true};
    report.best.push_back({noted({"fold e", "cache_after x as c", "split y 0 448", "parallelize y 0 BIDx",
                                  "parallelize y 1 TIDx", "inline c -1 in y"})});
    EXPECT_EQ(value_of(remember(folder, start.fusion, default_target(), report)), 1);
  }
  ~Remembered() override { std::filesystem::remove_all(folder); }

  Steps steps_for(std::string_view fusion, const Target& target = default_target()) {
    return lines_in(
        with_remembered(folder, value_of(auto_schedule(scheduled(fusion), target)), target, {}, notes).steps);
  }
};

TEST_F(Remembered, FitsTheSameKernelUnderOtherNamesInALargerFusion) {
  const Steps steps = steps_for(
      "size L = 65536; input c f32[512, 512]; input u f32[L]; s = sum(c, axes=[1]); v = exp(u); w = neg(v);"
      "output s; output w");
  EXPECT_THAT(steps, testing::Contains("split w 0 448"));
  EXPECT_THAT(steps, testing::Contains(testing::StartsWith("parallelize s")));
  EXPECT_THAT(notes, testing::IsEmpty());
}

TEST_F(Remembered, IsNotForOtherSizesOpsOrCards) {
  const auto is_untuned = testing::Not(testing::Contains(testing::HasSubstr("448")));
  EXPECT_THAT(steps_for("size N = 131072; input x f32[N]; e = exp(x); y = neg(e); output y"), is_untuned);
  EXPECT_THAT(steps_for("size N = 65536; input x f32[N]; e = sin(x); y = neg(e); output y"), is_untuned);
  Target other = default_target();
  other.card = "H200";
  EXPECT_THAT(steps_for("size N = 65536; input x f32[N]; e = exp(x); y = neg(e); output y", other),
              is_untuned);
  EXPECT_EQ(notes.size(), 3U);
}

TEST_F(Remembered, ADamagedFileIsNamedAndLeftOut) {
  const std::string path = std::filesystem::directory_iterator(folder)->path();
  ASSERT_TRUE(write_file(path, "{\"keys\": 3"));
  EXPECT_THAT(steps_for("size N = 65536; input x f32[N]; e = exp(x); y = neg(e); output y"),
              testing::Not(testing::Contains(testing::HasSubstr("448"))));
  EXPECT_EQ(notes.at(0).place.file, path);
}

/// A card whose memory is a third as fast as its sheet says.
struct SlowMemory : ScheduleEvaluator {
  Target real = default_target();

  SlowMemory() { real.calibration = {{"read_cost", 3.3}, {"write_cost", 2.7}}; }
  Result<std::string> name(const std::stop_token&) override { return real.card; }
  Result<void> prepare(const Candidate&, const std::stop_token&) override { return {}; }
  Result<CheckSummary> check(const Candidate&, const Allowance&) override { return CheckSummary(); }
  Result<Score> time(const Candidate& candidate, const Allowance&) override {
    return Score{estimate_time(candidate.program, candidate.schedule.fusion->size_values(), real).time_us};
  }
};

TEST(Calibrate, FindsACardsOwnConstants) {
  SlowMemory card;
  const Calibration found = value_of(calibrate(default_target(), card, 1e-9));
  EXPECT_GT(found.error_before, 0.25);
  EXPECT_LT(found.error_after, 0.1);
  const Schedule copy = scheduled("input x f16[50000000]; y = neg(x); output y");
  const NotedSteps steps = value_of(auto_schedule(copy, default_target())).steps;
  EXPECT_NEAR(estimated(copy, steps, found.target).time_us / estimated(copy, steps, card.real).time_us, 1,
              0.15);
}

}  // namespace
}  // namespace fusescope
