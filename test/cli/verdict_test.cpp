// Right, wrong or not checked, as `run`, `test` and their reports say it.
#include <nlohmann/json.hpp>

#include "cli/shell.h"

namespace fusescope {
namespace {

class CliVerdicts : public Shell {
 protected:
  void take(std::string_view name) const {
    write("f.json", value_of(read_file(cat("test/faults/", name, ".json"))));
  }

  [[nodiscard]] nlohmann::json check_of(std::string_view arguments, int status) const {
    const Finished finished = fusescope(cat("run f.json --json ", arguments));
    EXPECT_EQ(finished.status, status) << finished.err;
    return nlohmann::json::parse(finished.out)["check"];
  }
};

TEST_F(CliVerdicts, RightAndWrongAreInTheJsonAndTheXml) {
  EXPECT_EQ(check_of("", 0)["verdict"], "right");
  EXPECT_EQ(check_of("", 0)["passed"], true);
  EXPECT_EQ(check_of("--without barrier:2", 1)["verdict"], "wrong");
  EXPECT_TRUE(check_of("--device reference", 0).is_null());
  output("test f.json --junit results.xml");
  EXPECT_THAT(read("results.xml"), HasSubstr(R"(<property name="verdict" value="right"/>)"));
}

TEST_F(CliVerdicts, ABrokenKernelIsNeverRight) {
  write("f.json",
        R"({"format": 1, "sizes": {"N": 512}, "inputs": [{"name": "x", "dtype": "f32", "shape": ["N"]}],
    "ops": [{"out": "y", "op": "neg", "in": ["x"]}], "outputs": ["y"], "schedule": ["split y 0 64"]})");
  const nlohmann::json check = check_of("--device sim --without 17", 0);
  EXPECT_EQ(check["verdict"], "unchecked");
  EXPECT_THAT(check["summary"].get<std::string>(), HasSubstr("may need what is switched off"));
}

TEST_F(CliVerdicts, AnIndexFromGeneratedDataIsNotTheKernelsFault) {
  const auto with_mask = [&](std::string_view range) {
    write("f.json", cat(R"({"format": 1, "inputs": [{"name": "mask", "dtype": "i64", "shape": [40])", range,
                        R"(}, {"name": "table", "dtype": "f32", "shape": [41, 8]}], "outputs": ["y"],
      "ops": [{"out": "at", "op": "cumsum", "in": ["mask"], "axis": 0},
              {"out": "y", "op": "index_select", "in": ["table", "at"], "axis": 0}]})"));
  };
  with_mask("");
  EXPECT_EQ(check_of("", 3)["verdict"], "unchecked");
  EXPECT_THAT(fusescope("run f.json --device reference").err, HasSubstr("give `mask` a `range`"));
  with_mask(R"(, "range": [0, 1])");
  EXPECT_EQ(check_of("", 0)["verdict"], "right");
  with_mask(R"(, "range": [1, 2])");
  EXPECT_EQ(check_of("", 1)["verdict"], "wrong");
}

TEST_F(CliVerdicts, WhatIsNotCheckedSaysWhyAndDoesNotPassTest) {
  write("f.json",
        R"({"format": 1, "inputs": [{"name": "x", "dtype": "f32", "shape": [64, 64], "range": [0, 1]}],
    "ops": [{"out": "y", "op": "gt", "in": ["x", 1000]}], "outputs": ["y"]})");
  const std::string flags = " --auto";
  const nlohmann::json check = check_of(flags, 0);
  EXPECT_EQ(check["verdict"], "unchecked");
  EXPECT_EQ(check["passed"], false);
  const Finished tested = fusescope("test f.json --update --junit results.xml" + flags);
  EXPECT_EQ(tested.status, 3);
  EXPECT_THAT(tested.out, AllOf(HasSubstr("NOT CHECKED  f.json"), HasSubstr("0 of 1 file passed")));
  EXPECT_THAT(tested.err, HasSubstr(check["summary"].get<std::string>()));
  EXPECT_THAT(read("results.xml"),
              AllOf(HasSubstr(R"(<error type="not-checked")"), HasSubstr(R"(value="unchecked")")));
  EXPECT_FALSE(std::filesystem::exists(path("f.golden.cu")));
}

TEST_F(CliVerdicts, DoubtDoesNotPileUpAlongAModel) {
  take("six_layers");
  EXPECT_EQ(check_of("--auto --size M=16", 0)["verdict"], "right");
}

TEST_F(CliVerdicts, AVerdictOnAttentionRestsOnManyElements) {
  take("one_head");
  const nlohmann::json check = check_of("--auto", 0);
  EXPECT_GE(check["compared"], 128);
  EXPECT_EQ(check["verdict"] == "right", 8 * check["undecided"].get<int>() <= check["compared"].get<int>());
}

TEST_F(CliVerdicts, DataUnderALogarithmShowsAWrongSum) {
  take("nan_hides_a_fault");
  EXPECT_EQ(check_of("", 0)["verdict"], "right");
  const std::string cuda = output("show f.json cuda");
  const auto line = std::ranges::count(cuda.substr(0, cuda.rfind("if (")), '\n') + 1;
  EXPECT_EQ(check_of(cat("--without ", line), 1)["verdict"], "wrong");
}

TEST_F(CliVerdicts, AHandEditCountsOnlyWhileTheFileStandsOnIt) {
  const auto cuda_at = [&](int current, std::string_view steps) {
    write("f.json", cat(R"({"format": 1, "inputs": [{"name": "x", "dtype": "f32", "shape": [4]}],
        "ops": [{"out": "y", "op": "neg", "in": ["x"]}], "outputs": ["y"], "schedule": [)",
                        steps, R"(], "history": {"current": )", current,
                        R"(, "nodes": [{"id": 0}, {"id": 1, "parent": 0, "cuda": "mine"}]}})"));
    return output("show f.json cuda");
  };
  EXPECT_THAT(cuda_at(0, ""), HasSubstr("__global__"));
  EXPECT_THAT(cuda_at(1, R"("split y 0 2")"), HasSubstr("__global__"));
  EXPECT_EQ(cuda_at(1, ""), "mine");
  EXPECT_THAT(fusescope("show f.json fusion").err, HasSubstr("starts from the step before the edit"));
}

TEST_F(CliVerdicts, AHandEditGetsNoOtherKernelsVerdictOrFigures) {
  take("hand_edit_race");
  EXPECT_EQ(check_of("", 3)["verdict"], "unchecked");
  EXPECT_EQ(check_of("--device sim", 3)["verdict"], "unchecked");
  const Finished tested = fusescope("test f.json");
  EXPECT_EQ(tested.status, 3);
  EXPECT_THAT(tested.out, HasSubstr("NOT CHECKED"));
  for (const char* line : {"deps f.json", "debug f.json", "numerics f.json", "show f.json access",
                           "reduce f.json", "export f.json --as torch", "run f.json --without barrier"})
    EXPECT_THAT(complaint(line), HasSubstr("--before-edit")) << line;

  const nlohmann::json file = nlohmann::json::parse(read("f.json"));
  const std::string edit = file["history"]["nodes"].back()["cuda"];
  EXPECT_EQ(output("show f.json cuda"), edit);
  EXPECT_EQ(output("export f.json --as cuda"), edit);
  EXPECT_NE(output("show f.json cuda --before-edit"), edit);
  EXPECT_EQ(check_of("--before-edit --size M=4", 0)["verdict"], "right");
}

}  // namespace
}  // namespace fusescope
