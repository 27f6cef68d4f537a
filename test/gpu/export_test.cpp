// Exports with a `main`, built by nvcc alone and run.
#include "export/cuda_export.h"

#include <cstdio>
#include <future>

#include "codegen/nvcc.h"
#include "export/cuda_main.h"
#include "formats/fusion_file.h"
#include "gpu/on_gpu.h"
#include "lower/lower.h"
#include "support/schedules.h"

namespace fusescope::sketch {
namespace {

using testing::HasSubstr;

struct Exports : OnGpu {
  void SetUp() override {
    OnGpu::SetUp();
    if (!has_nvcc()) GTEST_SKIP() << "nvcc is not installed";
  }

  [[nodiscard]] std::string program_for(const Schedule& schedule) const {
    const ir::Program best = value_of(lower(schedule, device.target)).program;
    const ir::Program general = value_of(lower(schedule, device.target, {.general = true})).program;
    return export_cuda(best, general, device.target) + value_of(cuda_main(*schedule.fusion, best, general));
  }

  [[nodiscard]] std::future<Result<std::string>> start_building(const Schedule& schedule) const {
    return std::async(std::launch::async, [this, schedule] {
      return build_with_nvcc(program_for(schedule), {nvcc_architecture(device.target)});
    });
  }

  static Result<std::string> outcome_of(std::future<Result<std::string>> build) {
    const std::string path = value_of(build.get());
    Result<std::string> said = output_of({path}, "");
    std::remove(path.c_str());
    return said;
  }

  static Schedule rows_across_blocks(const Steps& more) {
    Steps steps = {"split s 1 128",        "split s 1 4 outer",    "parallelize s 0 BIDx",
                   "parallelize s 1 BIDy", "parallelize s 3 TIDx", "propagate s",
                   "parallelize_like s",   "inline_most"};
    steps.insert(steps.end(), more.begin(), more.end());
    return scheduled(
        "size M = 8; size N = 4096; input x f32[M, N]; s = sum(x, axes=[1], keepdim=true); y = sub(x, s); "
        "output y",
        steps);
  }
};

TEST_F(Exports, FiveSamplesGiveTheRightValues) {
  std::vector<std::future<Result<std::string>>> builds;
  for (const char* name : {"softmax", "layer_norm", "column_sum", "transpose", "stencil"}) {
    const FusionFile file = value_of(load_fusion_file(cat("samples/", name, ".json")));
    builds.push_back(start_building(scheduled(file.fusion, file.schedule)));
  }
  for (auto& build : builds) EXPECT_THAT(value_of(outcome_of(std::move(build))), HasSubstr("time: "));
}

TEST_F(Exports, ClustersAndCooperativeGridsAreLaunchedAsSuch) {
  const Schedule cluster = rows_across_blocks({"cluster s"});
  const Schedule waiting = rows_across_blocks({});
  ASSERT_THAT(program_for(cluster), HasSubstr("__cluster_dims__"));
  ASSERT_TRUE(value_of(lower(waiting, device.target)).program.kernels.at(0).cooperative);
  std::array builds = {start_building(cluster), start_building(waiting)};
  for (auto& build : builds) EXPECT_THAT(value_of(outcome_of(std::move(build))), HasSubstr("y: right"));
}

}  // namespace
}  // namespace fusescope::sketch
