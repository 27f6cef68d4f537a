// What the estimate must get right whatever its constants. bench_estimate judges it against measurements.
#include "analysis/cost/estimate.h"

#include <gmock/gmock.h>

#include "analysis/cost/model.h"
#include "base/text.h"
#include "formats/fusion_file.h"
#include "lower/lower.h"
#include "support/tiled_matmuls.h"

namespace fusescope {
namespace {

using testing::HasSubstr;

constexpr std::string_view negation = "size N = 67108864; input x f32[N]; y = neg(x); output y";
constexpr std::string_view square = "input x f32[8192, 8192]; y = permute(x, axes=[1, 0]); output y";

TimeEstimate estimated(std::string_view fusion, const Steps& steps, const Target& target = default_target(),
                       std::span<const std::optional<RegisterUse>> compiled = {}) {
  const Schedule schedule = scheduled(fusion, steps);
  return estimate_time(value_of(lower(schedule, target)).program, schedule.fusion->size_values(), target,
                       {compiled});
}

Steps wide_threads() {
  return {"split y 0 4", "split y 0 256", "parallelize y 0 BIDx", "parallelize y 1 TIDx",
          "parallelize y 2 vectorize"};
}

TEST(Estimate, AWideCopyIsBoundByTheCardsBandwidth) {
  const TimeEstimate copy = estimated(negation, wide_threads());
  EXPECT_EQ(copy.bottleneck, Bottleneck::Memory);
  EXPECT_EQ(copy.why, "it moves 512 MiB to and from memory");
  const double at_nominal_bandwidth_us = (512 << 20) / 3.352e6;
  EXPECT_GT(copy.time_us, at_nominal_bandwidth_us);
  EXPECT_LT(copy.time_us, 1.25 * at_nominal_bandwidth_us);

  const TimeEstimate older =
      estimated(negation, wide_threads(), *std::ranges::find(known_targets(), 80, &Target::capability));
  EXPECT_THAT(older.card, HasSubstr("A100"));
  EXPECT_GT(older.time_us, 1.5 * copy.time_us);
}

TEST(Estimate, OneBlockIsBoundByLatency) {
  const TimeEstimate lone = estimated(negation, {"split y 0 32", "parallelize y 1 TIDx"});
  EXPECT_EQ(lone.bottleneck, Bottleneck::Latency);
  EXPECT_THAT(lone.why, HasSubstr("on 1 of 132 multiprocessors"));
  EXPECT_GT(lone.time_us, 100 * estimated(negation, wide_threads()).time_us);
}

TEST(Estimate, TinyBlocksAreBoundByStartingThem) {
  EXPECT_EQ(estimated(negation, {"split y 0 32", "parallelize y 0 BIDx", "parallelize y 1 TIDx"}).bottleneck,
            Bottleneck::Launch);
}

TEST(Estimate, HeavyArithmeticIsBoundByInstructions) {
  Steps steps = wide_threads();
  steps.insert(steps.begin(), "fold a b");
  EXPECT_EQ(estimated("size N = 67108864; input x f32[N]; a = pow(x, x); b = pow(a, x); y = erf(b); output y",
                      steps)
                .bottleneck,
            Bottleneck::Instructions);
}

TEST(Estimate, CountsEveryMatmulAndTmaCopyOnceWhoeverIssuesIt) {
  constexpr double side = 4096;
  const auto work_of = [](const Steps& steps) {
    const Schedule schedule = scheduled(matmul_of(4096, 4096, 4096), steps);
    return estimate::count_work(value_of(lower(schedule, default_target())).program,
                                schedule.fusion->size_values(), default_target(), {})
        .at(0);
  };
  for (const Steps& steps : {mma_steps(), wgmma_steps(), specialized_steps()}) {
    const estimate::KernelWork work = work_of(steps);
    EXPECT_DOUBLE_EQ(work.warp.tensor_operations[1] * work.warps * work.blocks, 2 * side * side * side);
  }
  const auto box_bytes = [&](const Steps& steps) {
    const estimate::KernelWork work = work_of(steps);
    std::vector<double> bytes;
    bytes.reserve(work.warp.boxes.size());
    for (const auto& [buffer, traffic] : work.warp.boxes) bytes.push_back(traffic.bytes * work.blocks);
    return bytes;
  };
  constexpr double once = 2 * side * side;
  EXPECT_THAT(box_bytes(specialized_steps()), testing::ElementsAre(64 * once, 32 * once, once));
}

TEST(Estimate, EndsOnIndicesThatWouldBeHugeIfWrittenOut) {
  const FusionFile file = value_of(load_fusion_file("test/bench/scale/split_merge_rounds.json"));
  const ir::Program program =
      value_of(lower(scheduled(file.fusion, file.schedule), default_target())).program;
  EXPECT_GT(estimate_time(program, file.fusion.size_values(), default_target()).time_us, 0);
}

TEST(Estimate, NoMatmulBeatsTheTensorCores) {
  const Schedule schedule = scheduled(matmul_of(4096, 4096, 4096), specialized_steps());
  const TimeEstimate matmul = estimate_time(value_of(lower(schedule, default_target())).program,
                                            schedule.fusion->size_values(), default_target());
  const double at_published_rate_us = 2.0 * 4096 * 4096 * 4096 / 989e6;
  // Its four blocks leave most multiprocessors idle.
  EXPECT_NEAR(matmul.kernels[0].limits_us.at(Bottleneck::TensorCores),
              at_published_rate_us * 132 / 4 * estimate::Constants().wgmma_cost, 1);
  EXPECT_GT(matmul.time_us, at_published_rate_us * 132 / 4);
}

TEST(Estimate, StridedReadsCostMoreThanRows) {
  const Steps steps = {"split y 1 256", "parallelize y 0 BIDy", "parallelize y 1 BIDx",
                       "parallelize y 2 TIDx"};
  EXPECT_GT(estimated(square, steps).time_us,
            1.5 * estimated("input x f32[8192, 8192]; y = neg(x); output y", steps).time_us);
}

TEST(Estimate, ANeighbouringRowIsReadAgainIfItIsReachedTooLate) {
  const auto bytes_with_turns = [](int turns) {
    const Schedule schedule =
        scheduled("input x f32[4096, 65536]; a = shift(x, offsets=[1, 0]); y = add(x, a); output y",
                  {"fold a", "merge y 0", "split y 0 4", "split y 0 128", cat("split y 0 ", turns),
                   "parallelize y 0 BIDx", "parallelize y 2 TIDx", "parallelize y 3 vectorize"});
    const estimate::KernelWork work =
        estimate::count_work(value_of(lower(schedule, default_target())).program, {}, default_target(), {})
            .at(0);
    return predict(work, estimate::card_of(default_target()), {}).memory_bytes;
  };
  constexpr double tensor = 4096.0 * 65536 * 4;
  // Another block reads the row above at the same time.
  EXPECT_NEAR(bytes_with_turns(1) / tensor, 2, 0.1);
  // The block itself read it 128 turns ago, and since then all the others have filled L2 several times.
  EXPECT_NEAR(bytes_with_turns(256) / tensor, 3, 0.15);
}

TEST(Estimate, SpillsCostTime) {
  const auto with = [](std::optional<RegisterUse> used) {
    return estimated(negation, wide_threads(), default_target(), {&used, 1}).time_us;
  };
  EXPECT_GT(with(RegisterUse{255, 2000}), 2 * with(RegisterUse{32, 0}));
}

TEST(Estimate, KernelsAddUpAndTheSlowestNamesTheBottleneck) {
  Steps steps = {"split e 0 32", "parallelize e 1 TIDx", "cut e"};
  std::ranges::copy(wide_threads(), std::back_inserter(steps));
  const TimeEstimate both =
      estimated("size N = 67108864; input x f32[N]; e = neg(x); y = neg(e); output y", steps);
  ASSERT_EQ(both.kernels.size(), 2U);
  EXPECT_DOUBLE_EQ(both.time_us, both.kernels[0].time_us + both.kernels[1].time_us);
  EXPECT_EQ(both.kernels[1].bottleneck, Bottleneck::Memory);
  EXPECT_EQ(both.bottleneck, Bottleneck::Latency);
}

TEST(Estimate, AFloorCountsTensorsThatL2StillHolds) {
  Steps steps = {"split e 0 256", "parallelize e 0 BIDx", "parallelize e 1 TIDx", "cut e"};
  std::ranges::copy(wide_threads(), std::back_inserter(steps));
  const TimeEstimate both = estimated("input x f32[1048576]; e = neg(x); y = neg(e); output y", steps);
  const double in_and_out_us = (8 << 20) / 3.352e6;
  for (const KernelEstimate& kernel : both.kernels) EXPECT_DOUBLE_EQ(kernel.floor_us, in_and_out_us);
  EXPECT_DOUBLE_EQ(both.floor_us, in_and_out_us);
}

TEST(Estimate, AFloorCountsOnlyThePartOfATensorThatIsUsed) {
  const auto megabytes = [](std::string_view ops, const std::string& fold) {
    return estimated(cat("input x f32[1024, 1024]; ", ops, "; output y"),
                     {fold, "parallelize y 0 BIDx", "parallelize y 1 TIDx"})
               .kernels.at(0)
               .floor_us *
           3.352e6 / (1 << 20);
  };
  const std::string left = "a = slice(x, start=[0, 0], stop=[1024, 256])";
  EXPECT_NEAR(megabytes(left + "; y = neg(a)", "fold a"), 2, 0.01);
  EXPECT_NEAR(megabytes(left + "; b = slice(x, start=[0, 512], stop=[1024, 768]); y = add(a, b)", "fold a b"),
              3, 0.01);
}

TEST(Estimate, AFloorCountsWhatAScatterWrites) {
  const TimeEstimate update = estimated(
      "input x f32[100000, 128]; input i i64[256, 1]; input v f32[256, 128]; e = expand(i, shape=[256, 128]);"
      "y = scatter(x, e, v, axis=0); output y overwrites=x",
      {"fold e", "parallelize y 0 BIDx", "parallelize y 1 TIDx"});
  EXPECT_NEAR(update.floor_us * 3.352e6, (2 * 256 * 128 * 4) + (256 * 8), 1000);
}

TEST(Estimate, IdleBlocksAddLittle) {
  const auto with_blocks = [](int blocks) {
    return estimated("input x f32[4096, 256]; y = sum(x, axes=[0]); output y",
                     {"split y 1 256", cat("split y 1 ", blocks, " outer"), "reorder y 1 2 3 0",
                      "parallelize y 0 BIDx", "parallelize y 2 TIDx"})
        .time_us;
  };
  EXPECT_LT(with_blocks(1056), 2 * with_blocks(1));
}

}  // namespace
}  // namespace fusescope
