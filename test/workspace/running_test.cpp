#include <future>

#include "fusion/text.h"
#include "schedule/step.h"
#include "tensor/npy.h"
#include "workspace/desk.h"
#include "workspace/jobs/jobs.h"
#include "workspace/jobs/reduced_sizes.h"

namespace fusescope {
namespace {

using Running = Desk;

TEST_F(Running, EveryNodeGetsAVerdictAndItsResources) {
  restart(true);
  type({"size N = 4096; input x f32[N]; y = exp(x); output y", "parallelize y 0 TIDx", "undo",
        "split y 0 128", "parallelize y 1 TIDx"});
  now = workspace->wait_idle(Workspace::Wait::Everything);
  EXPECT_EQ(row(0).facts->verdict, Verdict::Right);
  EXPECT_EQ(row(1).facts->verdict, Verdict::Problem);
  EXPECT_THAT(row(1).facts->summary, HasSubstr("4096"));
  const Resources used = row(3).facts->resources.value();
  EXPECT_EQ(used.threads, 128);
  EXPECT_GT(used.registers, 0);
  EXPECT_EQ(used.occupancy, 1);
  EXPECT_EQ(row(0).facts->resources->occupancy, 0.5) << "32 blocks of one warp, out of 64 warps";

  type("resize N 512");
  now = workspace->wait_idle(Workspace::Wait::Everything);
  EXPECT_EQ(row(1).facts->verdict, Verdict::Right);
}

TEST_F(Running, ACheckAtSizesThatTestLittleIsNoVerdict) {
  restart(true);
  type(
      {"size M = 4096; size N = 4096; size K = 4096; input x f32[M, K]; input w f32[K, N]; y = matmul(x, w); "
       "output y",
       "split y 0 1024", "split y 2 1024", "split y 4 8"});
  now = workspace->wait_idle(Workspace::Wait::Everything);
  EXPECT_EQ(row(0).facts->verdict, Verdict::Right);
  EXPECT_EQ(row(3).facts->verdict, Verdict::Unchecked);
  EXPECT_THAT(row(3).facts->summary, HasSubstr("only one iteration"));
}

TEST_F(Running, AnEmbeddingIsRightAtEveryStep) {
  restart(true);
  type("open test/faults/embedding_range.json");
  now = workspace->wait_idle(Workspace::Wait::Everything);
  for (const HistoryRow& each : *now->history)
    EXPECT_EQ(each.facts->verdict, Verdict::Right) << each.facts->summary;
}

TEST_F(Running, VerdictsAreOfTheLoadedData) {
  restart(true);
  HostTensor indices = HostTensor::zeros(DType::I64, {3});
  indices.set(1, int64_t{7});
  ASSERT_TRUE(save_npy(path("i.npy"), indices));
  const auto verdict = [&] {
    now = workspace->wait_idle(Workspace::Wait::Everything);
    return row(0).facts->verdict;
  };
  type({"input x f32[4]; input i i64[3]; y = index_select(x, i, axis=0); output y", "run"});
  EXPECT_EQ(verdict(), Verdict::Right);
  type({"load i " + path("i.npy")});
  EXPECT_EQ(verdict(), Verdict::Wrong);
  EXPECT_THAT(refused("run"), HasSubstr("index-out-of-range"));
  type("unload");
  EXPECT_EQ(verdict(), Verdict::Right);
}

TEST_F(Running, ARunThatShowsNothingIsNotChecked) {
  type({"input x f32[4, 90] range=[1, 2]; n = neg(x); r = sqrt(n); y = sum(r, axes=[1]); output y", "run"});
  EXPECT_EQ(row(0).facts->verdict, Verdict::Unchecked);
  EXPECT_THAT(last_words(), testing::AllOf(HasSubstr("not checked"), HasSubstr("NaN")));
}

TEST_F(Running, WithoutAGpuNoTimeIsMadeUp) {
  type({centre_rows, "save " + path("a.json"), "run"});
  EXPECT_EQ(now->last_run->device, "simulator");
  EXPECT_EQ(now->last_run->facts->verdict, Verdict::Right);
  EXPECT_EQ(row(0).timing, nullptr);
  EXPECT_FALSE(now->document.dirty);
  EXPECT_THAT(refused("sweep N"), HasSubstr("only a GPU"));
  EXPECT_THAT(refused("tune"), HasSubstr("needs a GPU"));
}

TEST_F(Running, AFailedRunCostsOneMessage) {
  type({"size N = 4096; input x f32[N]; y = exp(x); output y", "parallelize y 0 TIDx"});
  EXPECT_THAT(refused("run"), HasSubstr("4096"));
  type({"parallelize y 0 BIDx", "run_path"});
  EXPECT_EQ(row(2).facts->verdict, Verdict::Right);
}

TEST(JobQueue, ACancelledJobDeliversNothingAndACrashIsReported) {
  std::promise<void> started;
  std::promise<std::string> crash;
  bool delivered = false;
  TaskThread owner;
  Jobs jobs(owner, [&](JobKind, const Diagnostic& bug) { crash.set_value(bug.message); });
  owner.post([&] {
    jobs.start(JobKind::Run, "endless", [&](const JobContext& job) {
      started.set_value();
      while (!job.stop.stop_requested()) std::this_thread::yield();
      job.deliver([&] { delivered = true; });
    });
  });
  started.get_future().wait();
  owner.post([&] {
    jobs.cancel(JobKind::Run);
    jobs.start(JobKind::Run, "broken", [](const JobContext&) { throw std::runtime_error("planted"); });
  });
  EXPECT_THAT(crash.get_future().get(), HasSubstr("planted"));
  owner.finish();
  EXPECT_FALSE(delivered);
}

TEST(ReducedSizes, ShrinkWhatOneThreadDoes) {
  const Schedule serial = unscheduled(std::make_shared<const Fusion>(
      parse_fusion_text("size M = 64; size N = 1048576; input x f32[M, N]; y = exp(x); output y").value()));
  const std::optional<Reduced> small =
      reduce_work(apply_step(serial, "parallelize y 0 BIDx")->schedule, default_target(), 5000);
  ASSERT_TRUE(small);
  EXPECT_EQ(small->schedule.fusion->size_values().at("M"), 64) << "its blocks all run at once";
  EXPECT_LE(small->work, 5000);
  EXPECT_GE(small->work, 2500);
  EXPECT_FALSE(reduce_work(serial, default_target(), 1e12));
}

TEST(Durations, HaveThreeDigits) {
  EXPECT_EQ(duration_text(92.14), "92.1 µs");
  EXPECT_EQ(duration_text(999.7), "1.00 ms");
  EXPECT_EQ(duration_text(31e6), "31.0 s");
}

TEST_F(Running, TheBackgroundCheckMovesOnWithTheUser) {
  restart(true);
  type(centre_rows);
  for (const char* step : {"split y 1 4", "split y 0 2", "parallelize y 0 BIDx"}) {
    type(step);
    if (row(now->current.value).facts->verdict != Verdict::Pending) continue;
    EXPECT_THAT(now->jobs, Contains(testing::Field(&JobInfo::title, HasSubstr(cat("Checking `", step)))));
  }
}

}  // namespace
}  // namespace fusescope
