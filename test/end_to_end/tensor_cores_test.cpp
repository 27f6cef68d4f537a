#include "codegen/print.h"
#include "end_to_end/simulated.h"
#include "kernel/what_if.h"
#include "support/matmuls.h"
#include "support/tiled_matmuls.h"

namespace fusescope {
namespace {

class EveryMatmul : public Simulated, public testing::WithParamInterface<size_t> {};

INSTANTIATE_TEST_SUITE_P(, EveryMatmul, testing::Range<size_t>(0, every_matmul_case().size()),
                         [](const auto& info) { return every_matmul_case()[info.param].name; });

TEST_P(EveryMatmul, IsRightAtRaggedSizesAndCompiles) {
  const MatmulCase matmul = every_matmul_case()[GetParam()];
  expect_right(matmul.fusion, matmul.steps);
}

class TensorCores : public Simulated {
 protected:
  static Diagnostic refusal(std::string_view fusion, const Steps& steps) {
    return apply_steps(scheduled(fusion), steps).error();
  }

  static Diagnostic problem(std::string_view fusion, const Steps& steps, std::string_view arch = "sm_90a") {
    return value_of(lower(scheduled(fusion, steps), value_of(find_target(arch)))).problems.at(0);
  }

  /// What the simulator says of the kernel without each line that starts with `start`.
  std::vector<std::string> faults_without(const MatmulCase& matmul, std::string_view start) {
    const Schedule schedule = scheduled(matmul.fusion, matmul.steps);
    const ir::Program program = program_of(schedule);
    const Listing cuda = print_cuda(program, default_target()).listing;
    std::vector<std::string> faults;
    options.compile = false;
    for (const Guard& guard : guards_in(cuda)) {
      const std::string_view line = cuda.line_text(guard.line);
      if (!line.substr(line.find_first_not_of(' ')).starts_with(start)) continue;
      faults.push_back(
          messages(run_program(without(program, guard), schedule.fusion, default_target(), options, session)
                       .diagnostics));
    }
    return faults;
  }

  const std::string matmul = "input a bf16[64, 64]; input b bf16[64, 64]; c = matmul(a, b); output c";
};

TEST_F(TensorCores, TheSimulatorCatchesEveryMissingWait) {
  for (const bool has_producer_warps : {false, true}) {
    const MatmulCase resident = persistent_matmul(has_producer_warps);
    EXPECT_THAT(faults_without(resident, "wait_full"), ElementsAre(HasSubstr("waited for")));
    EXPECT_THAT(faults_without(resident, "wgmma_wait"),
                ElementsAre(HasSubstr("is still reading"), HasSubstr("wgmma_wait must come")));
    EXPECT_THAT(faults_without(resident, "store_wait"),
                ElementsAre(HasSubstr("may still be storing"), HasSubstr("no store_wait")));
    EXPECT_THAT(faults_without(resident, "cluster_barrier"),
                ElementsAre(HasSubstr("since it was set up"), HasSubstr("before that block ends")));
    const std::vector<std::string> unreleased = faults_without(resident, "wait_empty");
    EXPECT_THAT(unreleased, testing::AllOf(testing::Not(testing::IsEmpty()), Each(HasSubstr("release"))));
  }
}

TEST_F(TensorCores, TheSimulatorCatchesEveryMissingFence) {
  EXPECT_THAT(faults_without(persistent_matmul(true), "wgmma_fence"),
              ElementsAre(HasSubstr("no wgmma_fence")));
  EXPECT_THAT(faults_without(persistent_matmul(true), "proxy_fence"),
              ElementsAre(HasSubstr("no proxy_fence")));
  EXPECT_THAT(faults_without(group_matmul({}, 64, 32, true), "proxy_fence"),
              ElementsAre(HasSubstr("no proxy_fence")));
  EXPECT_THAT(faults_without(persistent_matmul(true), "consumer_barrier"),
              ElementsAre(HasSubstr("no barrier between"), HasSubstr("no barrier between")));
}

TEST_F(TensorCores, TwoWarpgroupsTakeTilesInTurn) {
  const std::string fusion =
      "size M = 330; size N = 136; size K = 400; input a bf16[M, K]; input b bf16[N, K];"
      "y = linear(a, b); output y";
  const Steps steps = wgmma_steps({"multicast b_tile", "warp_specialize y_sums", "pingpong y_sums"});
  expect_right(fusion, steps);
  EXPECT_THAT(faults_without({.fusion = fusion, .steps = steps}, "group_barrier"),
              ElementsAre(HasSubstr("no barrier between"), HasSubstr("no barrier between")));
  const Diagnostic unloaded = problem(fusion, wgmma_steps({"pingpong y_sums"}));
  EXPECT_EQ(unloaded.code, "pingpong-impossible");
  EXPECT_THAT(unloaded.message, HasSubstr("no warps of their own"));
}

TEST_F(TensorCores, FragmentsLoadOneStepAheadOfALaggingMma) {
  Steps steps = mma_steps();
  steps.emplace_back("lag y");
  EXPECT_THAT(messages(value_of(lower(scheduled(matmul_of(40, 24, 200), steps), default_target())).problems),
              HasSubstr("a loop over its results"));
  std::ranges::replace(steps, "reorder y 0 3 5 1 2 4 6", "reorder y 0 3 5 1 6 2 4");
  expect_right(scheduled(matmul_of(40, 24, 200), steps));
  EXPECT_THAT(problem(matmul, {"split c 2 48", "split c 0 16", "split c 2 8", "reorder c 0 2 4 1 3 5",
                               "tensorize c mma 16 8 16", "lag c"})
                  .message,
              HasSubstr("an even number of steps"));
}

TEST_F(TensorCores, AThreadStoresItsOwnWritesAfterAFenceAlone) {
  const MatmulCase alone{
      "alone",
      "input x f32[8, 32]; t = neg(x); y = neg(t); output y",
      {"cache_before y as y_tile via tma", "memory y_tile shared", "parallelize t 1 TIDx"}};
  EXPECT_THAT(faults_without(alone, "__syncthreads"),
              ElementsAre(HasSubstr("shared `t["), testing::IsEmpty()));
  EXPECT_THAT(faults_without(alone, "proxy_fence"), ElementsAre(HasSubstr("no proxy_fence")));
}

TEST_F(TensorCores, IntegersAreSummedInAWiderResultType) {
  options.inputs = {{"a", HostTensor::zeros(DType::I8, {1, 32})}};
  for (int64_t at = 0; at < 32; ++at) options.inputs["a"].set(at, 100.0);
  const auto fusion = [](std::string_view type) {
    return cat("input a i8[1, 32]; c = linear(a, a, dtype=", type, "); output c");
  };
  for (const char* const type : {"i32", "i64", "f32"})
    EXPECT_THAT(values_of(expect_right(fusion(type), {})), ElementsAre(320000)) << type;
}

TEST_F(TensorCores, ASumOfFp8KeepsFourteenBitsUnlessItsRunsAreAddedInF32) {
  // Beside 16 * 16, each 1/8 * 1/8 is below the last bit that is kept.
  options.inputs = {{"a", HostTensor::zeros(DType::F8E4M3, {16, 256})}};
  for (int64_t at = 0; at < 16 * 256; ++at) options.inputs["a"].set(at, at % 256 == 0 ? 16.0 : 0.125);
  const std::string fusion = "input a f8e4m3[16, 256]; c = linear(a, a, dtype=f32); output c";
  EXPECT_THAT(values_of(expect_right(fusion, {})), Each(256 + (255.0 / 64)));
  EXPECT_THAT(values_of(expect_right(fusion, {"tensorize c mma"})), Each(256));
  const Steps runs = {"split c 2 128", "reorder c 2 3 0 1", "rfactor c 1 as run", "tensorize run mma"};
  EXPECT_THAT(values_of(expect_right(fusion, runs)), Each(258));
  EXPECT_THAT(program_of(scheduled(fusion, runs)).numerics, ElementsAre(HasSubstr("short runs")));
}

TEST_F(TensorCores, OneStepPutsAPlainMatmulOnThem) {
  EXPECT_THAT(program_of(scheduled(matmul, {"tensorize c mma"})).numerics,
              ElementsAre(HasSubstr("round towards 0")));
  expect_right(matmul, {"tensorize c mma"});
  expect_right(matmul, {"tensorize c mma", "tensorize c off"});
}

TEST_F(TensorCores, AnOperandOfNoConstantSizeStaysOutOfRegisters) {
  expect_right("size M = 20; input a bf16[M, 16]; input b bf16[16, 8]; c = matmul(a, b); output c",
               {"tensorize c mma", "cache_after a as whole"});
}

TEST_F(TensorCores, PrologueAndEpilogueAreFused) {
  const RunReport report = expect_right(
      "input x f32[40, 50]; input w bf16[30, 50]; input bias bf16[30]; e = exp(x); h = cast(e, dtype=bf16);"
      "c = linear(h, w, bias, dtype=f32); y = tanh(c); output y",
      {"fold e h", "tensorize c mma", "parallelize c 0 BIDx", "propagate c y", "parallelize_like c y",
       "inline_most c"});
  EXPECT_EQ(report.kernels.size(), 1U);
}

TEST_F(TensorCores, TermsCanBeSharedAmongWarpsAndBlocks) {
  const std::string long_matmul = "input a f16[20, 300]; input b f16[300, 12]; c = matmul(a, b); output c";
  expect_right(long_matmul, {"split c 2 64", "reorder c 0 1 2 3", "parallelize c 2 TIDy", "reorder c 2 0 1 3",
                             "tensorize c mma"});
  expect_right(long_matmul, {"split c 2 64", "parallelize c 2 BIDx", "reorder c 2 0 1 3", "tensorize c mma"});
  expect_right(long_matmul,
               {"split c 2 3 outer", "rfactor c 3 as part", "reorder part 2 0 1 3", "tensorize part mma"});
}

TEST_F(TensorCores, AnInstructionThatOutgrowsTheRegistersIsAProblem) {
  const Schedule crowded =
      scheduled("input a f64[128, 64]; input b f64[64, 8]; c = matmul(a, b); output c",
                {"tensorize c mma 16 8 16", "parallelize c 0 TIDy", "launch_bounds c 8"});
  EXPECT_EQ(run(crowded, default_target(), options, session).diagnostics.back().code, "too-many-registers");
  MatmulCase wide = group_matmul({}, 256, 16);
  wide.steps.emplace_back("launch_bounds c 4");
  EXPECT_EQ(problem(wide.fusion, wide.steps).code, "too-many-registers");
}

TEST_F(TensorCores, ATileOfBoxesHasAConstantSize) {
  const std::string rows = "size M = 32; input x f32[M, 32]; y = neg(x); output y";
  Steps steps = {"parallelize y 1 TIDx", "cache_after x as tile via tma", "split tile 0 16"};
  const Diagnostic growing = problem(rows, steps);
  EXPECT_THAT(growing.message, HasSubstr("constant number of whole boxes"));
  steps.push_back(growing.fixes.at(0).step);
  expect_right(rows, steps);
}

TEST_F(TensorCores, ASwizzledBoxStartsAtAMultipleOfEightRows) {
  const Diagnostic short_boxes = problem("input x f32[32, 32]; y = neg(x); output y",
                                         {"parallelize y 1 TIDx", "cache_after x as tile via tma",
                                          "layout tile 0 1", "swizzle tile 4", "split tile 0 4"});
  EXPECT_THAT(short_boxes.message, HasSubstr("repeats every 8 rows"));
}

TEST_F(TensorCores, NoFragmentIsReadFromATileBeyondTheLast) {
  expect_right("size M = 40; input a f16[M, 16]; input b f16[16, 8]; c = matmul(a, b); output c",
               {"split c 0 32", "split c 2 8", "merge c 0 2", "tensorize c mma 16 8 16",
                "cache_after b as tile via cp_async", "inline tile 1 in c", "split c 0 5"});
}

TEST_F(TensorCores, TmaCopiesNoMargins) {
  EXPECT_EQ(problem("input x f32[2, 65]; y = shift(x, offsets=[0, 2], pad=[0, 1]); output y",
                    {"split y 1 64", "parallelize y 2 TIDx", "cache_before y as tile via tma"})
                .code,
            "tma-impossible");
}

TEST_F(TensorCores, TmaNamesAThreadLoopThatOnlyItsReaderHas) {
  EXPECT_THAT(problem(matmul, {"split c 0 2", "parallelize c 0 TIDx", "cache_after b as tile via tma for c",
                               "inline tile 1 in c"})
                  .message,
              HasSubstr("a loop around `tile` is TIDx"));
}

TEST_F(TensorCores, RefusalsNameWhatWouldDo) {
  EXPECT_EQ(refusal("input x f32[4, 4]; c = sum(x); output c", {"tensorize c mma"}).code,
            "tensorize-not-product");
  EXPECT_EQ(refusal("input a i32[16, 16]; c = matmul(a, a); output c", {"tensorize c mma"}).code,
            "tensorize-type");
  EXPECT_EQ(refusal(matmul, {"tensorize c mma 16 16 16"}).fixes.at(0).step, "tensorize c mma 16 8 16");
  EXPECT_EQ(refusal(matmul, {"split c 2 16", "tensorize c mma"}).fixes.at(0).step, "reorder c 2 0 1 3");
  EXPECT_EQ(refusal(matmul, {"tensorize c mma", "rfactor c 2 as part"}).code, "tensorized");
  EXPECT_EQ(refusal(matmul, {"tensorize c mma", "split c -3 4"}).fixes.at(0).step, "tensorize c off");
  EXPECT_EQ(refusal(matmul, {"tensorize c mma", "cache_after a as tile", "inline tile 5 in c"}).code,
            "inline-in-instruction");
}

TEST_F(TensorCores, AnInstructionThatTheTargetLacksGivesWayToTheNearest) {
  const Diagnostic lacking = problem(matmul, {"tensorize c wgmma"}, "sm_80");
  EXPECT_THAT(lacking.message, HasSubstr("needs sm_90a"));
  expect_right(matmul, {"tensorize c wgmma", lacking.fixes.at(0).step});
}

TEST_F(TensorCores, TilesThatTheHardwareCannotReadAreProblems) {
  const Steps tiled = {"split c 2 32",    "reorder c 2 3 0 1",  "tensorize c wgmma", "cache_after a as p",
                       "inline p 1 in c", "cache_after b as q", "inline q 1 in c"};
  EXPECT_THAT(problem(matmul, {"tensorize c wgmma"}).message, HasSubstr("`a` is not there"));
  EXPECT_EQ(problem(matmul, tiled).fixes.at(0).step, "swizzle p 8");
  MatmulCase odd = group_matmul({.k = 75}, 48, 64);
  EXPECT_THAT(problem(odd.fusion, odd.steps).message, HasSubstr("150 bytes apart"));
  odd = warp_matmul({DType::F32, true, true}, {16, 8, 8}, true);
  EXPECT_THAT(problem(odd.fusion, odd.steps).message, HasSubstr("only 16-bit elements"));
  odd = group_matmul({}, 48, 64);
  EXPECT_EQ(problem(odd.fusion, odd.steps, "sm_80").code, "tma-impossible");
}

}  // namespace
}  // namespace fusescope
