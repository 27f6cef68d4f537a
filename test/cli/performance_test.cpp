#include <nlohmann/json.hpp>

#include "cli/shell.h"
#include "support/recorded_ncu.h"

namespace fusescope {
namespace {

using Performance = Shell;

/// The stand-in worker's zeros are the right answer.
constexpr std::string_view zeros_named_transpose = R"({"format": 1, "name": "transpose",
  "inputs": [{"name": "x", "dtype": "f32", "shape": [64]}], "ops": [{"out": "y", "op": "sub", "in": ["x", "x"]}],
  "outputs": ["y"], "schedule": ["parallelize y 0 TIDx"]})";

TEST_F(Performance, AnEstimateIsLabelledAndIsNoTime) {
  EXPECT_THAT(output("run f.json"), HasSubstr("estimate, not measured, for the H100 at M=4, N=64: about "));
  const auto report = nlohmann::json::parse(output("run f.json --json"));
  EXPECT_TRUE(report["time_us"].is_null());
  EXPECT_GT(report["estimate"]["estimated_us"], 0);
  EXPECT_EQ(report["estimate"]["bottleneck"], "launch");
  EXPECT_TRUE(nlohmann::json::parse(output("run f.json --json --device reference"))["estimate"].is_null());
}

TEST_F(Performance, EstimateGivesWhatARunDoesAtSizesThatCouldNotRun) {
  const auto ran = nlohmann::json::parse(output("run f.json --json"));
  const auto estimated = nlohmann::json::parse(output("estimate f.json --compile-time 600 --json"));
  EXPECT_EQ(estimated["estimate"], ran["estimate"]);
  EXPECT_EQ(estimated["kernels"], ran["kernels"]);
  EXPECT_TRUE(estimated["check"].is_null());
  // 2^33 elements are read and written, at the H100's 3.35 TB/s.
  const auto huge = nlohmann::json::parse(output("estimate f.json --size M=134217728 --json"));
  EXPECT_NEAR(huge["estimate"]["floor_us"].get<double>(), 0x1p36 / 3.35e6, 30);
  EXPECT_THAT(complaint("estimate f.json --size N=4096"), HasSubstr("threads"));
}

TEST_F(Performance, RunsAndExportsTellOfAKernelFarAboveItsFloor) {
  constexpr std::string_view one_block = " f.json --size M=100000 --step 'parallelize y 0 serial'";
  for (const std::string_view command : {"run", "export --as cuda"}) {
    EXPECT_THAT(fusescope(cat(command, one_block)).err,
                AllOf(HasSubstr("[far-above-floor]"), HasSubstr("on 1 of 132 multiprocessors")));
    EXPECT_THAT(fusescope(cat(command, " f.json --size M=100000 --auto")).err,
                testing::Not(HasSubstr("floor")));
  }
}

TEST_F(Performance, NextRanksStepsAndWritesTheOneThatIsTaken) {
  const auto next = nlohmann::json::parse(
      output("next f.json --size M=100000 --step 'parallelize y 0 serial' --take 1 -o better.json --json"));
  EXPECT_GT(next["next"][0]["speedup"], 100);
  const auto taken = nlohmann::json::parse(output("estimate better.json --compile-time 0 --json"));
  EXPECT_EQ(taken["estimate"]["estimated_us"], next["next"][0]["estimated_us"]);
  EXPECT_THAT(complaint("next f.json --take 99 -o better.json"), HasSubstr("only"));
}

TEST_F(Performance, TheFloorOfTheWholeLeavesOutWhatPassesBetweenKernels) {
  write("f.json",
        R"({"format": 1, "inputs": [{"name": "x", "dtype": "f32", "shape": [8192, 8192]}], "outputs": ["y"],
    "ops": [{"out": "e", "op": "exp", "in": ["x"]}, {"out": "y", "op": "neg", "in": ["e"]}],
    "schedule": ["parallelize e 0 BIDx", "parallelize y 1 BIDx"]})");
  const auto estimate = nlohmann::json::parse(output("estimate f.json --json"))["estimate"];
  ASSERT_EQ(estimate["kernels"].size(), 2);
  for (const auto& kernel : estimate["kernels"]) EXPECT_NEAR(kernel["floor_us"].get<double>(), 160, 1);
  EXPECT_THAT(output("estimate f.json"), HasSubstr("published rates, is 160 us."));
}

TEST_F(Performance, KernelsAreRankedByTimeInUnitsThatSuit) {
  write("f.json",
        R"({"format": 1, "inputs": [{"name": "x", "dtype": "f32", "shape": [65536, 1024]}], "outputs": ["y"],
    "ops": [{"out": "e", "op": "exp", "in": ["x"]}, {"out": "y", "op": "neg", "in": ["e"]}],
    "schedule": ["parallelize e 0 BIDx", "parallelize e 1 TIDx", "cut e"]})");
  EXPECT_THAT(output("estimate f.json"),
              testing::ContainsRegex(
                  "about [0-9.]+ s in 2 kernels\n.*\n100% +[a-z_]*2[a-z_]* +[0-9.]+ s +160 us +latency "
                  ".*\n<1% +[a-z_]*1[a-z_]* +[0-9]+ us "));
}

TEST_F(Performance, AChangeOfNumericsThatManyOpsShareIsSaidOnce) {
  std::string ops;
  std::string steps;
  for (int at = 1; at <= 6; ++at) {
    ops += cat(at > 1 ? ", " : "", R"({"op": "tanh", "out": "t)", at, R"(", "in": ["t)", at - 1, R"("]})");
    steps += cat(R"( --step "approximate t)", at, '"');
  }
  write("f.json", cat(R"({"format": 1, "inputs": [{"name": "t0", "dtype": "f32", "shape": [8]}], "ops": [)",
                      ops, R"(], "outputs": ["t6"]})"));
  const std::string text = output("estimate f.json" + steps);
  EXPECT_THAT(text, AllOf(HasSubstr("numerics: `t1` is approximate"),
                          HasSubstr("; likewise `t2`, `t3`, `t4` and 2 more\nestimate")));
  EXPECT_EQ(nlohmann::json::parse(output("estimate f.json --json" + steps))["changed_numerics"].size(), 6U);
}

TEST_F(Performance, AKernelThatIsNotCompiledInTimeIsEstimatedWithoutItsRegisters) {
  const Finished hurried = fusescope("estimate f.json --compile-time 0.001 --json");
  EXPECT_EQ(hurried.status, 0);
  EXPECT_THAT(hurried.err, AllOf(HasSubstr("guesses its registers"), HasSubstr("--compile-time")));
  const auto report = nlohmann::json::parse(hurried.out);
  EXPECT_GT(report["estimate"]["estimated_us"], 0);
  EXPECT_TRUE(report["kernels"][0]["registers"].is_null());
  EXPECT_EQ(report["kernels"][0]["name"],
            nlohmann::json::parse(output("run f.json --json"))["kernels"][0]["name"]);
}

TEST_F(Performance, AProfileNeedsAGpu) {
  EXPECT_THAT(complaint("run f.json --profile", 3), HasSubstr("[no-gpu]"));
  EXPECT_THAT(complaint("run f.json --profile --device sim"), HasSubstr("--profile"));
}

TEST_F(Performance, AProfileFollowsTheRun) {
  use_stand_in();
  write("f.json", zeros_named_transpose);
  const RecordedNcu ncu(std::filesystem::current_path());
  const Finished text = with_stand_in("run f.json --profile");
  EXPECT_EQ(text.status, 0) << text.err;
  EXPECT_THAT(text.out, AllOf(HasSubstr("right on Stand-in"), HasSubstr("warps: 63% global memory")));
  const auto profile = nlohmann::json::parse(with_stand_in("run f.json --profile --json").out)["profile"];
  EXPECT_EQ(profile["kernels"][0]["samples"], 1089);
  EXPECT_FALSE(profile["cuda"].empty());

  RecordedNcu::fail_with("ERR_NVGPUCTRPERM - The user does not have permission");
  const Finished refused = with_stand_in("run f.json --profile");
  EXPECT_EQ(refused.status, 3);
  EXPECT_THAT(refused.err, HasSubstr("[profiler-not-permitted]"));
  EXPECT_THAT(refused.out, HasSubstr("right on Stand-in"));
}

}  // namespace
}  // namespace fusescope
