// The benchmark workloads at small sizes.
#include "end_to_end/simulated.h"
#include "formats/fusion_file.h"

namespace fusescope {
namespace {

class Workload : public Simulated, public testing::WithParamInterface<std::string> {
 protected:
  /// The sizes differ from one another, so that no two can be mistaken.
  static Fusion small(int64_t first) {
    Fusion fusion = value_of(load_fusion_file(cat("test/workloads/", GetParam(), ".json"))).fusion;
    for (Size& size : fusion.sizes) size.value = std::exchange(first, first + 2);
    return fusion;
  }
};

INSTANTIATE_TEST_SUITE_P(All, Workload, testing::ValuesIn(fusion_names_in("test/workloads")),
                         [](const auto& info) { return info.param; });

TEST(Workloads, ThereAreTwenty) { EXPECT_EQ(fusion_names_in("test/workloads").size(), 20U); }

TEST_P(Workload, IsRightUnscheduled) {
  expect_right(scheduled(small(5)));
  options.compile = false;
  expect_right(scheduled(small(1)));
}

TEST_P(Workload, IsRightOnBlocksAndThreads) {
  const Fusion fusion = small(7);
  const std::string& y = fusion.tensors[fusion.outputs[0].tensor].name;
  expect_right(
      scheduled(fusion, {cat("split ", y, " -1 4"), cat("propagate ", y), cat("parallelize ", y, " 0 BIDx"),
                         cat("parallelize ", y, " -1 TIDx"), cat("parallelize_like ", y), "inline_most"}));
}

}  // namespace
}  // namespace fusescope
