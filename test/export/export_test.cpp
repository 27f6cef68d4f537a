#include "export/cuda_export.h"

#include <gmock/gmock.h>

#include <cstdio>

#include "codegen/nvcc.h"
#include "codegen/programs.h"

namespace fusescope::sketch {
namespace {

TEST(Export, TheLauncherChecksWhatTheBestVariantAssumes) {
  Program general = wide_scale(DType::BF16);
  general.requirements.clear();
  const std::string text = export_cuda(wide_scale(DType::BF16), general, default_target());
  const std::string launcher = text.substr(text.find("cudaError_t launch_demo("));
  const std::string best = launcher.substr(0, launcher.find("best::demo_kernel"));
  EXPECT_THAT(best, testing::AllOf(testing::HasSubstr("N % 8"), testing::HasSubstr("size_t(x) % 16 == 0")));
  EXPECT_THAT(launcher.substr(best.size()), testing::HasSubstr("general::demo_kernel"));
}

TEST(Export, NvccBuildsSeveralInOneFile) {
  if (!has_nvcc()) GTEST_SKIP() << "nvcc is not installed";
  Program awkward = grid_sum(false);
  const std::vector<std::string> names = {"stream", "M_PI", "M_PI", "queue", "errno", "Queue"};
  for (size_t at = 0; at < awkward.buffers.size(); ++at) awkward.buffers.at(at).name = names.at(at);
  awkward.reports.push_back({.message = "a report \\"});
  std::string source;
  for (Program program : {awkward, grid_sum(true), staged_reverse(), every_primitive(DType::C64),
                          every_primitive(DType::I8), every_primitive(DType::F32)}) {
    program.name = cat("fusion ", source.size());
    source += export_cuda(program, program, default_target());
  }
  const Result<std::string> object = build_with_nvcc(source, {"-arch=sm_75", "-c"});
  ASSERT_TRUE(object) << to_string(object.error());
  std::remove(object->c_str());
}

}  // namespace
}  // namespace fusescope::sketch
