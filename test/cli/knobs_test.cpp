// --knob
#include "cli/shell.h"

namespace fusescope {
namespace {

class KnobFlag : public Shell {
 protected:
  void SetUp() override {
    Shell::SetUp();
    change(
        R"("parallelize y 0 BIDx", "parallelize y 1 TIDx", "parallelize_like y", "inline_most")",
        R"("knob tile 16", "split y N tile as a b", "split y b tile/2 as c lane", "parallelize y lane TIDx")");
  }
};

TEST_F(KnobFlag, ChangesTheStepThatDeclaresIt) {
  EXPECT_THAT(output("show f.json loops --knob tile=64"), HasSubstr("TIDx 32"));
  EXPECT_THAT(output("export f.json --as json --knob tile=4"),
              AllOf(HasSubstr("knob tile 4"), HasSubstr("tile/2")));
  EXPECT_THAT(output(R"(show f.json schedule --step "knob n 2" --step "split y M n" --knob n=3)"),
              HasSubstr("knob n 3"));
  output("run f.json --knob tile=6");
}

TEST_F(KnobFlag, AFixSetsTheKnobAndCanBeGivenAsAStep) {
  EXPECT_THAT(complaint("estimate f.json --knob tile=4096"), HasSubstr("try: set_knob tile 512"));
  EXPECT_THAT(output(R"(show f.json schedule --step "set_knob tile 512")"), HasSubstr("knob tile 512"));
}

TEST_F(KnobFlag, ATileThatDoesNotFitIsOneProblemWhoseFixKeepsTheTensorCores) {
  write("m.json", value_of(read_file("docs/tutorial/matmul.json")));
  for (const auto& [knob, fix] :
       {std::pair{"tile_m=256", "set_knob tile_m 128"}, std::pair{"stages=6", "set_knob stages 4"}}) {
    const std::string said = complaint(cat("estimate m.json --knob ", knob));
    EXPECT_THAT(said, AllOf(HasSubstr("320.1 KiB of shared memory"), HasSubstr("227 KiB"), HasSubstr(fix),
                            testing::Not(HasSubstr("tensorize"))));
    EXPECT_EQ(said.find("problem:"), said.rfind("problem:")) << said;
  }
  // Rows this long also need panels, but the smaller tile mends both.
  const std::string said = complaint("estimate m.json --knob tile_k=128");
  EXPECT_LT(said.find("set_knob tile_k 64"), said.find("tma-impossible")) << said;
}

TEST_F(KnobFlag, StepsThatTheWindowSavedAsMarkedAreNotLeftOutSilently) {
  write("f.json", R"({"format": 1, "inputs": [{"name": "x", "dtype": "f32", "shape": [64]}], "outputs": ["y"],
    "ops": [{"out": "y", "op": "neg", "in": ["x"]}], "schedule": ["knob n 0"],
    "history": {"current": 2, "nodes": [{"id": 0}, {"id": 1, "parent": 0, "step": "knob n 0"},
                                        {"id": 2, "parent": 1, "step": "split y 0 n", "skipped": true}]}})");
  EXPECT_THAT(fusescope("show f.json schedule").err, HasSubstr("leaves out `split y 0 n`"));
}

TEST_F(KnobFlag, SaysWhatIsWrong) {
  EXPECT_THAT(complaint("run f.json --knob tle=8"),
              AllOf(HasSubstr("--knob tle=8"), HasSubstr("did you mean `tile`")));
  EXPECT_THAT(complaint("run f.json --knob tile=x"), HasSubstr("not an integer"));
  EXPECT_THAT(complaint("run f.json --knob tile=0"),
              AllOf(HasSubstr("step 2"), HasSubstr("the knob `tile` is 0")));
  EXPECT_THAT(complaint("run f.json --knob tile=7"),
              AllOf(HasSubstr("step 3"), HasSubstr("2 does not divide 7")));
  EXPECT_THAT(complaint("run f.json --auto --knob tile=8"), HasSubstr("`--auto` replaces"));
  EXPECT_THAT(complaint(R"(run f.json --step "knob n 2" --knob n=3)"), HasSubstr("unused-knob"));
  const Finished unused = fusescope(R"(show f.json fusion --step "knob n 2")");
  EXPECT_EQ(unused.status, 0);
  EXPECT_THAT(unused.err, HasSubstr("no step uses the knob `n`"));
}

}  // namespace
}  // namespace fusescope
