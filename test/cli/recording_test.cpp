// `rank`, `extract` and `tune FOLDER`. The stand-in worker's time falls with the block's size.
#include <nlohmann/json.hpp>

#include "cli/shell.h"

namespace fusescope {
namespace {

class Recorded : public Shell {
 protected:
  static constexpr std::string_view steps =
      R"(["split y 0 256", "parallelize y 0 BIDx", "parallelize y 1 TIDx"])";

  void SetUp() override {
    Shell::SetUp();
    std::filesystem::create_directory(path("model"));
    write_index({add("rare", 1024, 1, 50), add("hot", 2048, 10, 20), add("twin", 2048, 30, 40)});
  }

  /// Its entry in the index.
  [[nodiscard]] std::string add(std::string_view name, int length, int calls, int time_us) const {
    write(cat("model/", name, ".json"),
          cat(R"({"format": 1, "name": ")", name, R"(", "inputs": [{"name": "x", "dtype": "f32", "shape": [)",
              length,
              R"(]}], "ops": [{"out": "y", "op": "sub", "in": ["x", "x"]}], "outputs": ["y"],
              "origins": {"y": {"module": "layers.0", "source": ")",
              name, R"(.py:7"}}, "schedule": )", steps, '}'));
    return cat(R"({"file": ")", name, R"(.json", "calls": )", calls, R"(, "times_us": [)", time_us,
               R"(], "schedule": )", steps, '}');
  }

  void write_index(const std::vector<std::string>& entries) const {
    write("model/recording.json",
          cat(R"({"format": 1, "card": "H100", "arch": "sm_90a", "fusions": [)", join(entries, ", "), "]}"));
  }

  [[nodiscard]] nlohmann::json ranked() const {
    return nlohmann::json::parse(output("rank model --json"))["kernels"];
  }
  [[nodiscard]] bool is_tuned(std::string_view name) const {
    return read(cat("model/", name, ".json")).contains("\"tuning\"");
  }
};

TEST_F(Recorded, KernelsAreRankedByTheirGainAndEqualOnesCountOnce) {
  const nlohmann::json kernels = ranked();
  ASSERT_EQ(kernels.size(), 2);
  EXPECT_EQ(kernels[0]["file"], "model/twin.json");
  EXPECT_EQ(kernels[0]["calls"], 40);
  EXPECT_EQ(kernels[0]["time_us"], 35);
  EXPECT_EQ(kernels[0]["source"], "twin.py:7");
  EXPECT_NEAR(kernels[0]["gain_us"], 1400, 1);
  EXPECT_THAT(output("rank model --top 1"), AllOf(HasSubstr("layers.0 at twin.py:7"), HasSubstr("1 more")));
}

TEST_F(Recorded, ATimeOfOtherStepsGivesWayToAnEstimate) {
  output("export model/rare.json --auto --as json -o model/rare.json");
  EXPECT_EQ(ranked()[1]["measured"], false);
  EXPECT_LT(ranked()[1]["time_us"], 10);
}

TEST_F(Recorded, ABrokenFileIsLeftOutAndABrokenIndexIsNamed) {
  write("model/twin.json", "{");
  EXPECT_THAT(fusescope("rank model").err, AllOf(HasSubstr("twin.json"), HasSubstr("left out")));
  EXPECT_EQ(ranked()[0]["calls"], 10);
  write_index({R"({"file": "../f.json"})"});
  EXPECT_THAT(complaint("tune model"), HasSubstr("not a file of this folder"));
  write_index({R"({"file": "hot.json"})"});
  EXPECT_THAT(complaint("rank model"), AllOf(HasSubstr("recording.json"), HasSubstr("calls")));
  EXPECT_THAT(complaint("rank ."), HasSubstr("not-a-recording"));
}

TEST_F(Recorded, TuneSpendsItsBudgetWhereTheTimeIsAndShardsTakeOtherFiles) {
  use_stand_in();
  EXPECT_EQ(with_stand_in("tune model --seconds 1").status, 0);
  EXPECT_TRUE(is_tuned("twin") && !is_tuned("hot") && !is_tuned("rare"));
  EXPECT_EQ(with_stand_in("tune model --seconds 1 --shard 2/2").status, 0);
  EXPECT_TRUE(is_tuned("hot") && !is_tuned("rare"));
  EXPECT_THAT(read("model/hot.json"), HasSubstr("hot.py:7"));
  EXPECT_THAT(with_stand_in("tune model --shard 4/4").out, HasSubstr("no file for this shard"));
  EXPECT_THAT(complaint("tune model -o x.json"), HasSubstr("in place"));
}

using Extract = Shell;

TEST_F(Extract, EachKernelComputesWhatItDidInTheWhole) {
  write("two.json", R"({"format": 1, "sizes": {"M": 8, "N": 64},
      "inputs": [{"name": "x", "dtype": "f32", "shape": ["M", "N"]}],
      "ops": [{"out": "m", "op": "mean", "in": ["x"], "axes": [0], "keepdim": true},
              {"out": "y", "op": "sub", "in": ["x", "m"]}],
      "outputs": [{"name": "y", "stride_order": [0, 1]}],
      "schedule": ["parallelize m 1 TIDx", "cut m", "parallelize y 0 BIDx", "parallelize y 1 TIDx"]})");
  output("extract two.json --kernel 1 -o first.json");
  output("extract two.json --kernel 2 -o second.json");
  EXPECT_THAT(output("show first.json fusion"),
              AllOf(HasSubstr("axes=[0]"), testing::Not(HasSubstr("sub("))));
  EXPECT_THAT(read("second.json"), AllOf(HasSubstr("stride_order"), HasSubstr("parallelize y 0 BIDx")));
  output("run two.json --save whole");
  output("run first.json --save parts");
  output("run second.json --input m=parts/m.npy --save parts");
  EXPECT_EQ(read("parts/y.npy"), read("whole/y.npy"));
  EXPECT_THAT(complaint("extract two.json --kernel 3"), HasSubstr("the schedule has 2 kernels"));
  EXPECT_THAT(complaint("extract two.json --kernel 1 -o two.json"), HasSubstr("two.json"));
}

}  // namespace
}  // namespace fusescope
