// One pass over dependent reductions, and matmuls fused with what follows them.
#include "support/chained_matmuls.h"

#include "autoschedule/auto_schedule.h"
#include "end_to_end/simulated.h"

namespace fusescope {
namespace {

using testing::Contains;
using testing::StartsWith;

struct ChainedMatmuls : Simulated, testing::WithParamInterface<size_t> {};

INSTANTIATE_TEST_SUITE_P(, ChainedMatmuls, testing::Range<size_t>(0, chained_matmuls().size()),
                         [](const auto& test) { return chained_matmuls()[test.param].name; });

TEST_P(ChainedMatmuls, AreFusedAndRight) {
  const ChainedMatmul one = chained_matmuls()[GetParam()];
  const Schedule schedule = value_of(auto_schedule(scheduled(one.fusion), default_target())).schedule;
  EXPECT_THAT(step_lines(schedule), Contains(StartsWith(one.step)));
  EXPECT_EQ(program_of(schedule).kernels.size(), one.kernels);
  options.compile = false;
  expect_right(schedule);
}

TEST_F(Simulated, ALaggingMatmulNeedsNoPipelineBesideItsOwn) {
  const std::string fusion = Attention{.depth = 128}.text();
  Steps steps = step_lines(value_of(auto_schedule(scheduled(fusion), default_target())).schedule);
  ASSERT_EQ(
      std::erase_if(steps, [](const std::string& step) { return step.starts_with("pipeline kt_tile"); }), 1U);
  options.compile = false;
  expect_right(fusion, steps);
}

TEST_F(Simulated, WgmmasThatPtxasSerializesAreNoted) {
  const std::string fusion = Attention{.heads = 34, .queries = 384, .keys = 256, .depth = 128}.text();
  Steps steps = step_lines(value_of(auto_schedule(scheduled(fusion), default_target())).schedule);
  const auto is_noted = [&] {
    return std::ranges::contains(expect_right(fusion, steps).diagnostics, "wgmma-serialized",
                                 &Diagnostic::code);
  };
  EXPECT_FALSE(is_noted());
  // Three warpgroups have too few registers for a lag.
  const auto rows = std::ranges::find(steps, "split s 1 128 as m_tile m_in_tile");
  ASSERT_NE(rows, steps.end());
  *rows = "split s 1 192 as m_tile m_in_tile";
  for (std::string& step : steps) {
    if (step.starts_with("pipeline")) step.back() = '2';
  }
  EXPECT_TRUE(is_noted());
}

// A block clamps what it loads to 2^24, and then knows no bounds.
TEST_F(Simulated, LengthsOfAnySizeSkipNoLiveTile) {
  options.compile = false;
  for (const char* const range : {"range=[16777100, 16777215]", "range=[16777300, 16777400]"}) {
    const std::string scores = "far = add(j, 16777000);" + lengths_scores(cat("i64[2] ", range), "far");
    const Schedule schedule =
        value_of(auto_schedule(scheduled(Attention{.scores = scores}.text()), default_target())).schedule;
    EXPECT_THAT(step_lines(schedule), Contains(StartsWith("skip")));
    expect_right(schedule);
  }
}

TEST_F(Simulated, RaggedAttentionSpillsNothing) {
  const Attention ragged{.heads = 34, .queries = 400, .keys = 400, .depth = 128, .scores = causal_scores};
  const RunReport report =
      expect_right(value_of(auto_schedule(scheduled(ragged.text()), default_target())).schedule);
  EXPECT_EQ(report.kernels.at(0).resources.value().spill_store_bytes, 0);
}

class OnePass : public Simulated {
 protected:
  /// A softmax of `x` times `v`, in f32.
  static std::string weighted(std::string_view scores) {
    return cat(
        "input u f32[6, 100]; input v f32[100, 4]; c = mul(u, 3.0); j = iota(shape=[100], dtype=i64);",
        scores,
        "; m = max(x, axes=[1], keepdim=true); g = sub(x, m); e = exp(g); l = sum(e, axes=[1], keepdim=true);"
        "p = div(e, l); y = matmul(p, v); output y");
  }

  static std::string refusal(std::string_view fusion, const Steps& before, std::string_view step) {
    const Result<Applied> applied = apply_step(scheduled(fusion, before), step);
    return applied ? "applied" : cat(applied.error().code, ": ", applied.error().message);
  }

  const std::string masked = weighted("hidden = lt(j, 45); x = where(hidden, -inf, c)");
};

TEST_F(OnePass, SumsFollowAMaximumAlongASharedLoop) {
  for (const bool moves_scale : {false, true}) {
    const std::string peak = moves_scale ? "top" : "m";
    Steps steps{"factor y l as acc",         "online " + peak, "split acc 2 8",
                "reorder acc 0 2 1 3",       "split l 1 8",    "split e 1 8",
                cat("split ", peak, " 1 8"), "fold g p",       "inline e 2",
                cat("inline ", peak, " 2")};
    if (moves_scale) {
      steps.insert(steps.begin() + 1, "factor m c as top");
      steps.insert(steps.end() - 2, "fold g_unscaled g_unscaled_log2");
    }
    expect_right(masked, steps);
  }
}

// With parts of 20, the first two have no live term.
TEST_F(OnePass, PartsOfARowJoinByTheirMaxima) {
  for (const char* const length : {"20", "32"}) {
    Steps steps{"factor y l as acc",         "online m",
                cat("split m 1 ", length),   cat("split l 1 ", length),
                cat("split acc 2 ", length), "rfactor m 2 as m_part"};
    expect_right(masked, steps);
    steps.insert(steps.end(), {"split m_part 2 4", "split l_part 2 4", "split acc_part 3 4",
                               "reorder acc_part 0 2 3 1 4", cat("split e 1 ", length), "split e 2 4",
                               "fold g p", "inline e 3", "inline m_part 3", "parallelize acc_part 1 BIDx"});
    expect_right(masked, steps);
  }
}

TEST_F(OnePass, AMaximumThatRunsAcrossBlocksIsAProblem) {
  const Schedule schedule = scheduled(
      masked, {"factor y l as acc", "online m", "split acc 2 8", "reorder acc 0 2 1 3", "split l 1 8",
               "split e 1 8", "split m 1 8", "fold g p", "inline e 2", "inline m 2", "parallelize m 1 BIDx"});
  EXPECT_THAT(value_of(lower(schedule, default_target())).problems,
              Contains(testing::Field(&Diagnostic::code, "online-impossible")));
}

TEST_F(OnePass, RefusalsNameWhatIsInTheWay) {
  EXPECT_THAT(refusal(masked, {}, "online y"), HasSubstr("`p`, which is div"));
  EXPECT_THAT(refusal(masked, {}, "factor y e as acc"), StartsWith("factor-"));
  EXPECT_THAT(refusal(weighted("x = add(c, 1.0)"), {}, "factor m c as top"),
              HasSubstr("`x` is neither a view"));
  EXPECT_THAT(refusal(weighted("x = mul(c, -1.0)"), {}, "factor m x as top"),
              StartsWith("factor-not-factor"));
  EXPECT_THAT(refusal(masked, {"factor y l as acc", "online m", "split m 1 20"}, "rfactor m 2 as m_part"),
              HasSubstr("must be split in the same parts"));
  EXPECT_THAT(
      refusal(weighted("hidden = lt(j, 45); x = where(hidden, -1e9, c)"), {"split m 1 8"}, "skip m 1"),
      StartsWith("skip-no-mask"));
}

TEST_F(OnePass, SkipEndsALoopOverTilesWithItsAxis) {
  const Schedule schedule = scheduled(
      "input x f32[1000, 8]; y = neg(x); output y",
      {"split y 0 132", "parallelize y 1 BIDx", "parallelize y 2 TIDx", "reorder y 1 0 2", "skip y 1"});
  EXPECT_TRUE(expect_right(schedule).numerics.empty());
}

}  // namespace
}  // namespace fusescope
