// cluster, reverse, cache_hint and launch_bounds.
#include "analysis/deps/dependences.h"
#include "debug/printed.h"
#include "kernel/what_if.h"

namespace fusescope {
namespace {

class HardwareSteps : public Simulated {
 protected:
  static Schedule rows(const Steps& more, int blocks = 4) {
    Steps steps = {"split s 1 4",
                   "split s 1 32",
                   cat("split s 1 ", blocks, " outer"),
                   "parallelize s 0 BIDx",
                   "parallelize s 1 BIDy",
                   "parallelize s 3 TIDx",
                   "parallelize s 4 vectorize",
                   "propagate s",
                   "parallelize_like s",
                   "inline_most"};
    steps.insert(steps.end(), more.begin(), more.end());
    return scheduled(
        "size M = 3; input x f32[M, 1000]; s = sum(x, axes=[1], keepdim=true); y = div(x, s); output y",
        steps);
  }

  static std::string problems_of(const Schedule& schedule, const Target& target = default_target()) {
    return messages(value_of(lower(schedule, target)).problems);
  }
};

TEST_F(HardwareSteps, AClusterNeedsNoGlobalMemoryAndNoCooperativeLaunch) {
  EXPECT_TRUE(program_of(rows({})).kernels.at(0).cooperative);
  const Printed clustered(rows({"cluster s"}));
  const ir::Kernel& kernel = clustered.program->kernels.at(0);
  EXPECT_FALSE(kernel.cooperative);
  EXPECT_EQ(kernel.globals.size(), 2U);
  EXPECT_THAT(clustered.cuda->text, HasSubstr("__cluster_dims__(1, 4, 1)"));
  expect_right(clustered.schedule);
}

TEST_F(HardwareSteps, BothClusterBarriersAreNecessary) {
  const Printed clustered(rows({"cluster s"}));
  const deps::Dependences found =
      value_of(deps::analyse(*clustered.program, clustered.cuda.get(), {.sizes = {{"M", 3}}}));
  ASSERT_EQ(found.barriers.size(), 2U);
  for (const deps::BarrierUse& use : found.barriers) {
    EXPECT_EQ(use.verdict, deps::BarrierUse::Verdict::Necessary);
    const RunReport report =
        run_program(without(*clustered.program, {found.statements[use.statement].source}),
                    clustered.schedule.fusion, default_target(), options, session);
    EXPECT_THAT(messages(report.diagnostics), HasSubstr("[race]"));
  }
}

TEST_F(HardwareSteps, AClusterThatCannotRunIsAProblemWithAWayOut) {
  EXPECT_THAT(problems_of(rows({"cluster s"}), value_of(find_target("sm_80"))),
              testing::AllOf(HasSubstr("sm_80 has no clusters"), HasSubstr("cluster s off")));
  EXPECT_THAT(problems_of(rows({"cluster s"}, 9)), HasSubstr("a cluster of 9 blocks, and sm_90a allows 8"));
  EXPECT_EQ(apply_step(rows({}), "cluster y").error().code, "cluster-not-reduction");
}

TEST_F(HardwareSteps, AReversedSumRoundsInTheOtherOrder) {
  options.inputs = {{"x", tensor_of({3}, [](int64_t at) { return std::array{1e8, -1e8, 1.0}[at]; })}};
  constexpr std::string_view total = "input x f32[3]; y = sum(x); output y";
  EXPECT_THAT(values_of(expect_no_fault(total)), ElementsAre(1));
  EXPECT_THAT(values_of(expect_no_fault(total, {"reverse y 0"})), ElementsAre(0));
}

TEST_F(HardwareSteps, ReversedBlocksStartAtTheEnd) {
  const Printed reversed(rows({"reverse y 0", "reverse y 1", "cluster s"}));
  EXPECT_THAT(reversed.cuda->text, HasSubstr("- bx * 1000"));
  expect_right(reversed.schedule);
}

TEST_F(HardwareSteps, ACacheHintGoesOnTheAccessesOfOneReader) {
  const Printed hinted(rows({"cache_hint x evict_first in y", "cache_hint y l2_only"}));
  EXPECT_LT(hinted.line_with("copy_16_bytes(x_lanes"), hinted.line_with("load_evict_first<uint4>(x_lanes"));
  EXPECT_THAT(hinted.cuda->text, HasSubstr("store_l2_only<uint4>(&y["));
  expect_right(hinted.schedule);
  EXPECT_THAT(messages(expect_right(rows({"cache_hint s l2_only"})).diagnostics), HasSubstr("[hint-unused]"));
}

TEST_F(HardwareSteps, LaunchBoundsMustFit) {
  EXPECT_THAT(Printed(rows({"launch_bounds y 5"})).cuda->text, HasSubstr("__launch_bounds__(32, 5)"));
  EXPECT_THAT(problems_of(rows({"launch_bounds y 33"})), HasSubstr("launch_bounds y 32"));
}

}  // namespace
}  // namespace fusescope
