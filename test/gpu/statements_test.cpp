#include "codegen/programs.h"
#include "gpu/on_gpu.h"

namespace fusescope::sketch {
namespace {

using Statements = OnGpu;

TEST_F(Statements, AsyncCopiesFillMoreThan48KbOfSharedMemory) {
  const int64_t count = 30 * 512;
  const Program program = staged_reverse();
  std::vector<HostTensor> tensors = zeroed_arguments(program, {{"N", count}});
  for (int64_t at = 0; at < count; ++at) tensors[0].set(at, at);
  ASSERT_EQ(outcome(launch(program, tensors, {{"N", count}})), "ok");
  for (int64_t at = 0; at < count; ++at) ASSERT_EQ(tensors[1].real(at), count - 1 - at);
}

TEST_F(Statements, BlocksMeetAgainAndAgain) {
  for (const bool cooperative : {false, true}) {
    const int64_t blocks = device.target.multiprocessors * (cooperative ? 8 : 40);
    const Program program = grid_sum(cooperative);
    std::vector<HostTensor> tensors = zeroed_arguments(program, {{"B", blocks}});
    for (int64_t at = 0; at < blocks * 32; ++at) tensors[0].set(at, at % 4);
    const Result<GpuRun> run = launch(program, tensors, {{"B", blocks}}, {.repeats = 200});
    ASSERT_EQ(outcome(run), "ok");
    EXPECT_GT(run->timing->median_us, 0);
    for (int64_t at = 0; at < blocks; ++at) ASSERT_EQ(tensors[1].real(at), blocks * 48);
  }
}

TEST_F(Statements, AGridThatCannotBeResidentIsAProblemAndNoHang) {
  EXPECT_EQ(outcome(launch(grid_sum(true), {{"B", 100'000}})), "grid-not-resident");
  EXPECT_EQ(outcome(launch(grid_sum(true), {{"B", 2}})), "ok");
}

}  // namespace
}  // namespace fusescope::sketch
