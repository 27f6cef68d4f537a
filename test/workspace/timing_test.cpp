// With stand_in_worker.cpp in a GPU's place. Its outputs are zeros, which is right for x - x.
#include <thread>

#include "tensor/npy.h"
#include "workspace/desk.h"
#include "workspace/views/tuning_view.h"

namespace fusescope {
namespace {

class Timings : public Desk {
 protected:
  void start(double time_limit_seconds = 10) {
    workspace.emplace(WorkspaceOptions{.worker_command = {STAND_IN_WORKER},
                                       .check_in_background = false,
                                       .time_limit_seconds = time_limit_seconds});
    now = workspace->wait_idle();
    type("size N = 1024; input x f32[N]; y = sub(x, x); output y");
  }
};

TEST_F(Timings, StayWithTheirNodesAndAreSaved) {
  start();
  EXPECT_EQ(now->gpu.card, "Stand-in");
  type({"split y 0 64", "parallelize y 1 TIDx", "save " + path("a.json"), "run_path"});
  EXPECT_TRUE(now->document.dirty);
  type({"save", "reload"});
  EXPECT_EQ(row(0).timing->median_us, 4096);
  EXPECT_EQ(row(2).timing->median_us, 64);
  EXPECT_EQ(row(2).timing->bytes, 8192);
  EXPECT_EQ(row(2).timing_caveat, "");
  type("edit_step 1 split y 0 32");
  EXPECT_EQ(row(0).timing_caveat, "");
  EXPECT_THAT(row(2).timing_caveat, HasSubstr("before an edit"));
  type("resize N 512");
  EXPECT_EQ(row(0).staleness, Staleness::OtherSizes);
  EXPECT_EQ(row(2).staleness, Staleness::Edited);
}

TEST_F(Timings, AnotherCardsAreMarked) {
  start();
  type({"run", "save " + path("a.json")});
  std::string text = text_of("a.json");
  ASSERT_TRUE(write_file(path("b.json"), text.replace(text.find("Stand-in"), 5, "Built")));
  type({"open " + path("b.json")});
  EXPECT_EQ(row(0).staleness, Staleness::OtherCard);
}

TEST_F(Timings, AWrongAnswerGetsNone) {
  start();
  type("y = exp(x)");
  refused("run");
  EXPECT_EQ(row(0).facts->verdict, Verdict::Wrong);
  EXPECT_EQ(row(0).timing, nullptr);
  EXPECT_EQ(now->last_run->timing, nullptr);
}

TEST_F(Timings, ASlowScheduleGetsNoTimeFromSmallerSizes) {
  start();
  type({"resize N 100000000", "run"});
  EXPECT_EQ(row(0).timing, nullptr);
  EXPECT_EQ(row(0).facts->verdict, Verdict::Right);
  EXPECT_THAT(last_words(), testing::AllOf(HasSubstr("in the simulator"), HasSubstr("it would take ≈400 s")));
}

TEST_F(Timings, HoldOnlyForTheDataThatWasTimed) {
  start();
  ASSERT_TRUE(save_npy(path("x.npy"), HostTensor::zeros(DType::F32, {1024})));
  type({"run", "load x " + path("x.npy")});
  EXPECT_THAT(row(0).timing_caveat, HasSubstr("with generated inputs"));
  type("run");
  EXPECT_EQ(row(0).staleness, Staleness::Current);
  type({"save " + path("a.json"), "reload"});
  EXPECT_THAT(row(0).timing_caveat, HasSubstr("x.npy"));
}

TEST_F(Timings, ASweepSaysWhyAPointIsMissing) {
  start();
  type({"parallelize y 0 TIDx", "sweep N 2048 256 512"});
  const std::vector<SweepPoint>& points = now->sweep->points;
  ASSERT_EQ(points.size(), 3);
  EXPECT_EQ(points[0].timing->sizes.at("N"), 256);
  EXPECT_FALSE(points[2].timing);
  EXPECT_THAT(points[2].failure, HasSubstr("2048"));
}

TEST_F(Timings, ASweepOfAKnobMovesEveryStepThatUsesIt) {
  start();
  type({"knob tile 64", "knob spare 1", "split y 0 tile as block rest", "split y rest tile/2 as pair thread",
        "parallelize y thread TIDx", "sweep tile 256 63"});
  const std::vector<SweepPoint>& points = now->sweep->points;
  ASSERT_EQ(points.size(), 2);
  EXPECT_THAT(points[0].failure, HasSubstr("2 does not divide 63"));
  EXPECT_EQ(points[1].step, "knob tile 256");
  EXPECT_EQ(points[1].timing->median_us, 4096 / 128) << "the stand-in divides the bytes among the threads";
  EXPECT_THAT(refused("sweep spare"), HasSubstr("no step uses"));
}

TEST_F(Timings, ASweepOfAFactorReplaysTheStepsAfterIt) {
  start();
  type({"split y 0 64", "parallelize y 1 TIDx", "sweep_step 1 128 0 32"});
  const std::vector<SweepPoint>& points = now->sweep->points;
  ASSERT_EQ(points.size(), 3);
  EXPECT_THAT(points[0].failure, HasSubstr("at least 1"));
  EXPECT_EQ(points[1].timing->median_us, 128);
  EXPECT_EQ(points[2].step, "split y 0 128");
  EXPECT_THAT(steps(), Contains("split y 0 64"));
  EXPECT_THAT(refused("sweep_step 2"), HasSubstr("no factor"));
  type("goto 0");
  EXPECT_THAT(refused("sweep_step 1"), HasSubstr("not one of the current"));
}

class Tuning : public Timings {
 protected:
  void tune_until(const std::function<bool(const TuneReport&)>& reached) {
    workspace->submit("tune 600");
    for (auto seen = workspace->snapshot(); !seen->tuning || !reached(seen->tuning->report);
         seen = workspace->snapshot()) {
      ASSERT_EQ(seen->failures, 0) << seen->console->back().text;
      std::this_thread::sleep_for(std::chrono::milliseconds(5));
    }
  }
};

TEST_F(Tuning, CancellingKeepsTheBestAsATimedBranch) {
  start();
  type({"split y 0 256", "parallelize y 0 BIDx", "parallelize y 1 TIDx"});
  tune_until([](const TuneReport& report) { return report.winner().score.time_us == 4; });
  type("cancel");
  EXPECT_THAT(steps(), ElementsAre("split y 0 1024", "parallelize y 0 BIDx", "parallelize y 1 TIDx"));
  EXPECT_THAT(last_words(), HasSubstr("`tuned1`, takes 4"));
  type({"save " + path("a.json"), "reload", "goto tuned1"});
  EXPECT_EQ(now->row(now->current)->timing->median_us, 4);
  EXPECT_EQ(now->row(now->current)->staleness, Staleness::Current);
  EXPECT_EQ(row(3).timing->median_us, 16);
}

TEST_F(Tuning, SurvivesAFaultAHangAndAWrongAnswer) {
  // Each start is faster than Auto's schedule, so the search soon halves its block.
  for (const auto& [threads, cause] :
       {std::pair(416, "illegal memory"), {544, "stopped after"}, {608, "is wrong"}}) {
    start(0.3);
    type({cat("split y 0 ", threads), "parallelize y 0 BIDx", "parallelize y 1 TIDx"});
    tune_until([](const TuneReport& report) { return !report.failures.empty() && !report.best.empty(); });
    type("cancel");
    EXPECT_THAT(now->tuning->report.failures.front().message, HasSubstr(cause));
    EXPECT_GE(now->row(now->current)->timing->median_us, 4);
    type("run");
  }
}

TEST_F(Tuning, BeginsWithAutoAndLeavesAnEditedFusionAlone) {
  start();
  tune_until([](const TuneReport& report) { return !report.timed.empty(); });
  now = workspace->snapshot();
  EXPECT_THAT(now->tuning->report.start.steps, Not(IsEmpty()));
  workspace->submit("resize N 2048");
  type("cancel");
  EXPECT_THAT(last_words(), HasSubstr("left out"));
  EXPECT_EQ(now->history->size(), 1);
}

TEST_F(Timings, AFaultOrAHangCostsOneMessage) {
  start(0.5);
  type({"split y 0 13", "parallelize y 1 TIDx"});
  EXPECT_THAT(refused("run"), HasSubstr("illegal memory access"));
  type("edit_step 1 split y 0 17");
  EXPECT_THAT(refused("run"), HasSubstr("stopped after"));
  type({"edit_step 1 split y 0 32", "run"});
  EXPECT_EQ(row(2).timing->median_us, 128);
}

TEST_F(Timings, ARunCanBeCancelledWhileWorkGoesOn) {
  start(1000);
  type({"split y 0 17", "parallelize y 1 TIDx"});
  for (const char* line : {"run", "edit_step 1 split y 0 32"}) workspace->submit(line);
  while (workspace->snapshot()->row(NodeId(1))->step != "split y 0 32") std::this_thread::yield();
  type({"cancel", "run"});
  EXPECT_EQ(row(2).timing->median_us, 128);
}

}  // namespace
}  // namespace fusescope
