// Choosing the GPU in the window, with local commands as runners.
#include <thread>

#include "workspace/desk.h"
#include "workspace/views/tuning_view.h"

namespace fusescope {
namespace {

class Runners : public Desk {
 protected:
  void SetUp() override {
    Desk::SetUp();
    type("size N = 1024; input x f32[N]; y = sub(x, x); output y");
  }
};

TEST_F(Runners, AreRememberedUnlessTheFlagsNameOthers) {
  type({"runner " STAND_IN_WORKER, "run", "save " + path("a.json")});
  EXPECT_EQ(row(0).timing->card, "Stand-in");
  EXPECT_THAT(text_of("a.json"), Not(HasSubstr(STAND_IN_WORKER)));
  workspace.emplace(WorkspaceOptions{.config_folder = path("config"), .runners = {"false"}});
  EXPECT_THAT(workspace->wait_idle()->gpu.reason, HasSubstr("through `false`"));
  restart();
  EXPECT_EQ(now->gpu.card, "Stand-in");
  type("runner");
  restart();
  EXPECT_EQ(now->gpu.state, GpuStatus::State::Absent);
}

TEST_F(Runners, NeverComeFromAFileAndOpeningOneAsksNothingOfTheGpu) {
  type({"runner sh -c 'tee " + path("asked") + " | " STAND_IN_WORKER "'", "edit_cuda",
        "save " + path("a.json")});
  const std::string touch = "touch " + path("touched");
  std::string text = text_of("a.json");
  text.insert(1, cat(R"("runner": ")", touch, R"(", "runners": [")", touch,
                     R"("], "settings": {"runners": [")", touch, R"("]}, "schedule": ["runner )", touch,
                     R"(", "save )", path("touched"), R"(", "run"],)"));
  ASSERT_TRUE(write_file(path("a.json"), text));
  restart(true);
  const std::vector<std::string> runners = now->gpu.runners;
  workspace->submit("open " + path("a.json"));
  now = workspace->wait_idle(Workspace::Wait::Everything);
  EXPECT_EQ(row(0).facts->verdict, Verdict::Right);
  EXPECT_EQ(now->gpu.runners, runners);
  EXPECT_FALSE(std::filesystem::exists(path("touched")));
  EXPECT_EQ(text_of("asked"), "");
  type("run 1");
  EXPECT_NE(text_of("asked"), "");
}

TEST_F(Runners, OneThatNeverAnswersCanBeReplaced) {
  for (const char* line : {"runner sh -c 'read queued'", "run"}) workspace->submit(line);
  type({"runner " STAND_IN_WORKER, "run"});
  EXPECT_TRUE(row(0).timing);
  EXPECT_THAT(refused("runner false"), HasSubstr("exited with status 1"));
  type("run");
  EXPECT_THAT(last_words(), HasSubstr("Only a GPU gives a time"));
}

TEST_F(Runners, TuneTakesThemAll) {
  type({"runner " STAND_IN_WORKER, "add_runner false",
        cat("add_runner sh -c 'tee ", path("asked"), " | " STAND_IN_WORKER "'")});
  workspace->submit("tune 600");
  while (read_file(path("asked")).value_or("").empty()) {
    ASSERT_EQ(workspace->snapshot()->failures, 0);
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
  type("cancel");
  EXPECT_THAT(*now->console, Contains(testing::Field(&ConsoleEntry::text, HasSubstr("through `false`"))));
}

}  // namespace
}  // namespace fusescope
