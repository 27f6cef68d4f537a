// The timeline that an instrumented kernel measures.
#include "gpu/on_gpu.h"
#include "workspace/views/picture_view.h"
#include "workspace/workspace.h"

namespace fusescope::sketch {
namespace {

using MeasuredTimeline = OnGpu;

TEST_F(MeasuredTimeline, ABlockLiesWithinItsKernelAndItsWaitsHaveCauses) {
  Workspace workspace{{.worker_command = built_worker(), .check_in_background = false}};
  for (const char* const line : {"input x bf16[2048, 2048]; input w bf16[2048, 2048]; y = x @ w; output y",
                                 "auto", "picture timeline measured"}) {
    workspace.submit(line);
    const auto refusal = workspace.wait_idle()->refusal;
    ASSERT_FALSE(refusal) << line << ": " << to_string(*refusal);
  }
  const timeline::Timeline& drawn = workspace.snapshot()->pictures->facts.drawn_timeline();
  ASSERT_TRUE(drawn.measured);
  EXPECT_GT(drawn.duration, 0);
  EXPECT_LE(drawn.duration, 1.1 * drawn.measured->blocks_us);
  EXPECT_TRUE(std::ranges::any_of(drawn.spans, [](const timeline::Span& span) {
    return span.activity == timeline::Activity::Wait && span.cause >= 0;
  }));
}

}  // namespace
}  // namespace fusescope::sketch
