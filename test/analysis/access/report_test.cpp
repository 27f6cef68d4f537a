#include <gmock/gmock.h>

#include "analysis/access/counted.h"

namespace fusescope {
namespace {

using testing::HasSubstr;

WarpRequest global_request(int bytes, int64_t first, int64_t stride) {
  WarpRequest request{.bytes = bytes, .active = ~0U};
  for (int lane = 0; lane < warp_size; ++lane) request.address[lane] = first + lane * stride;
  return request;
}

TEST(Sectors, AreCountedAgainstTheDistinctBytes) {
  const auto cost = [](const WarpRequest& request) {
    return std::pair(cost_of(request).transactions, cost_of(request).ideal);
  };
  EXPECT_EQ(cost(global_request(4, 0, 4)), std::pair(4, 4));
  EXPECT_EQ(cost(global_request(4, 4, 4)), std::pair(5, 4));
  EXPECT_EQ(cost(global_request(4, 124, -4)), std::pair(4, 4));
  EXPECT_EQ(cost(global_request(4, -8, 4)), std::pair(5, 4));
  EXPECT_EQ(cost(global_request(2, 0, 4096)), std::pair(32, 2));
  EXPECT_EQ(cost(global_request(16, 0, 16)), std::pair(16, 16));
  EXPECT_EQ(cost(global_request(8, 64, 0)), std::pair(1, 1));
}

TEST(Report, ShowsWhichLaneTouchesWhichAddress) {
  const Counted counted(measured_kernel("transpose_tile"));
  const MemoryAccess& load = counted["load tile"];
  AccessPlace place = load.worst;
  place[warp_coordinate] = 3;
  place.back() = 2;
  const PlacedRequest placed = request_at(load, place);
  EXPECT_EQ(placed.threads[5], (std::array<int64_t, 3>{5, 3, 0}));
  EXPECT_EQ(placed.request.address[5], (5 * 32 + 2 * 8 + 3) * 4);
  EXPECT_EQ(cost_of(placed.request).served_by[5], 5);
  EXPECT_EQ(verdict_text(load.counts, load.memory), "32-way conflict");
}

TEST(Report, IsExactAtSizesThatNothingCouldVisit) {
  const Counted counted(measured_kernel("transpose_tile", {{"M", 100'001}, {"N", 70'003}}));
  const AccessTotals totals = counted.totals();
  EXPECT_FALSE(totals.of(Memory::Global).sampled);
  EXPECT_EQ(totals.global_loads.lanes, int64_t{100'001} * 70'003);
  EXPECT_EQ(totals.shared_loads.transactions, int64_t{100'001} * 70'003);
}

TEST(Report, LabelsSamples) {
  const std::string fusion =
      "size M = 3001; size N = 2003; input x f32[M, N]; y = permute(x, axes=[1, 0]); output y";
  const Schedule schedule =
      scheduled(fusion, {"merge y 0", "split y 0 128", "parallelize y 0 BIDx", "parallelize y 1 TIDx"});
  const AccessCounts sampled = Counted(schedule, {.budget = 0})["load x"].counts;
  EXPECT_EQ(caveat_text(sampled), "sampled");
  EXPECT_NEAR(static_cast<double>(sampled.transactions), 3001.0 * 2003, 0.01 * 3001 * 2003);
}

TEST(Report, LabelsIndicesFromData) {
  Schedule direct = measured_kernel("gather_rows");
  Schedule cached =
      value_of(apply_steps(direct, Steps{"cache_after index as held", "inline held 2 in y"})).schedule;
  for (const Schedule& schedule : {direct, cached}) {
    const Counted counted(schedule);
    EXPECT_FALSE(counted["store y"].counts.from_data);
    const AccessCounts& counts = counted["load table"].counts;
    EXPECT_THAT(caveat_text(counts), HasSubstr("index from data"));
    // Lanes that share an index read one row.
    EXPECT_LT(counts.transactions, 7 * counts.requests);
  }
}

TEST(Report, CountsWhatTheCompilerLoadsOnce) {
  // Sixteen rows of five points need 18 loads down the middle and 16 on each side.
  const Counted counted(measured_kernel("stencil", {{"M", 48}, {"N", 384}}));
  int64_t instructions = 0;
  for (const MemoryAccess& access : counted.report.accesses) {
    if (access.memory == Memory::Shared && !access.writes && access.coordinates.back().copies == 16)
      instructions += std::ranges::count(access.instructions, true, &AccessInstruction::own);
  }
  EXPECT_EQ(instructions, 50);
}

TEST(Report, GivesTheReasonForEachWidth) {
  EXPECT_EQ(Counted(measured_kernel("transpose_tile")).width_of("load x"),
            "4 B a lane: no loop around it is vectorized");
  const Counted joined(measured_kernel("row_sum_joined"));
  EXPECT_THAT(joined.width_of("load x"), HasSubstr("16 B a lane: a vector loop takes 4"));
  EXPECT_THAT(joined.width_of("load tile"), HasSubstr("16 B a lane: the CUDA compiler joins"));

  const Steps steps = {"split y 1 4", "parallelize y 0 BIDx", "parallelize y 1 TIDx",
                       "parallelize y 2 vectorize"};
  const Counted mixed(scheduled(
      "input x f32[64, 64]; input s f32[64, 1]; t = permute(x, axes=[1, 0]); y = add(t, s); output y",
      Steps{"fold t", steps[0], steps[1], steps[2], steps[3]}));
  EXPECT_THAT(mixed.width_of("load x"), HasSubstr("not provably neighbours"));
  EXPECT_THAT(mixed.width_of("load s"), HasSubstr("the same element"));

  const Counted tails(measured_kernel("misaligned_rows"));
  EXPECT_THAT(tails.report.descriptions.back().width_reason, HasSubstr("out of bounds or not aligned"));
}

TEST(Report, HasNothingForAnEmptyTensor) {
  EXPECT_TRUE(Counted(scheduled("size N = 0; input x f32[N]; y = neg(x); output y")).report.accesses.empty());
}

}  // namespace
}  // namespace fusescope
