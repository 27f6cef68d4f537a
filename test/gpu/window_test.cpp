// What the window does with a GPU, through its workspace.
#include <thread>

#include "gpu/on_gpu.h"
#include "workspace/views/tuning_view.h"
#include "workspace/workspace.h"

namespace fusescope::sketch {
namespace {

struct Window : OnGpu {
  Workspace workspace{{.worker_command = built_worker(), .check_in_background = false}};

  std::shared_ptr<const Snapshot> after(std::initializer_list<std::string> lines) {
    for (const std::string& line : lines) {
      workspace.submit(line);
      const auto refusal = workspace.wait_idle()->refusal;
      EXPECT_FALSE(refusal) << line << ": " << to_string(*refusal);
    }
    return workspace.snapshot();
  }

  void begin_with_tiny_blocks() {
    after({"size N = 16777216; input x f32[N]; y = exp(x); output y", "split y 0 8", "parallelize y 0 BIDx",
           "parallelize y 1 TIDx"});
  }
};

TEST_F(Window, ASweepShowsWhatAFactorDoesToTheTime) {
  begin_with_tiny_blocks();
  const auto sweep = after({"sweep_step 1 8 256 2048"})->sweep;
  ASSERT_TRUE(sweep && sweep->points.size() == 3 && sweep->points[0].timing && sweep->points[1].timing);
  EXPECT_LT(sweep->points[1].timing->median_us, sweep->points[0].timing->median_us / 2);
  EXPECT_THAT(sweep->points[2].failure, testing::HasSubstr("2048"));
}

TEST_F(Window, CudaEditedByHandIsWhatRuns) {
  begin_with_tiny_blocks();
  const auto edited = after({"edit_cuda", "run"});
  EXPECT_TRUE(edited->row(edited->current)->timing);
  std::string text = *edited->row(edited->current)->cuda;
  workspace.post({Action::SetCuda, {"current", text.replace(text.rfind("expf("), 4, "sinf")}});
  workspace.submit("run");
  EXPECT_EQ(workspace.wait_idle()->row(edited->current)->facts->verdict, Verdict::Wrong);
}

TEST_F(Window, ACancelledTuneLeavesItsBestAsABranch) {
  begin_with_tiny_blocks();
  workspace.submit("tune 30");
  for (auto view = workspace.snapshot()->tuning; !view || (view->running && view->report.best.empty());
       view = workspace.snapshot()->tuning) {
    ASSERT_FALSE(workspace.snapshot()->refusal);
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
  const auto snapshot = after({"cancel", "run"});
  EXPECT_LT(snapshot->tuning->report.seconds, 30);
  const auto row = std::ranges::find(*snapshot->history, "tuned1", &HistoryRow::name);
  ASSERT_TRUE(row != snapshot->history->end() && row->timing);
  EXPECT_EQ(row->id, snapshot->current);
  EXPECT_LT(row->timing->median_us, snapshot->tuning->report.start.score.time_us);
}

}  // namespace
}  // namespace fusescope::sketch
