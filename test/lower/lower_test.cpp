// What lowering decides. Every schedule here that has no problem is also run, and must be right.
#include "end_to_end/simulated.h"
#include "kernel/shared_layout.h"
#include "kernel/walk.h"
#include "schedule/scheduling.h"

namespace fusescope {
namespace {

class Lower : public Simulated {
 protected:
  void lower_steps(std::string_view fusion, const Steps& steps) {
    schedule = scheduled(fusion, steps);
    lowered = value_of(lower(schedule, default_target()));
    if (lowered.problems.empty()) expect_right(schedule);
  }

  const TensorPlan& plan(std::string_view tensor) { return lowered.tensors[schedule.find(tensor)]; }

  template <class Node>
  std::vector<Node> all() {
    std::vector<Node> found;
    for (const ir::Kernel& kernel : lowered.program.kernels) {
      ir::for_each_statement(kernel.body, [&](const ir::Statement& statement) {
        if (const auto* node = statement.as<Node>()) found.push_back(*node);
      });
    }
    return found;
  }

  std::vector<int> copy_widths() {
    std::vector<int> widths;
    for (const ir::Copy& copy : all<ir::Copy>()) widths.push_back(copy.count);
    return widths;
  }

  void expect_problem(std::string_view code, const std::string& message, std::string_view fix) {
    ASSERT_FALSE(lowered.problems.empty());
    const Diagnostic& problem = lowered.problems.front();
    EXPECT_EQ(problem.code, code);
    EXPECT_THAT(problem.message, HasSubstr(message));
    ASSERT_FALSE(problem.fixes.empty());
    EXPECT_EQ(problem.fixes.front().step, fix);
  }

  Schedule schedule;
  Lowered lowered;
};

const Steps row_per_block = {"split y 1 64",         "propagate y",        "parallelize y 0 BIDx",
                             "parallelize y 2 TIDx", "parallelize_like y", "inline_most"};
constexpr std::string_view transpose_text =
    "input x f32[64, 32]; t = neg(x); y = permute(t, axes=[1, 0]); output y";
const Steps through_tile = {"split y 1 32",         "reorder y 1 0 2",      "inline t 1 in y",
                            "parallelize y 1 TIDy", "parallelize y 2 TIDx", "parallelize t 1 TIDy",
                            "parallelize t 2 TIDx"};

Steps operator+(Steps first, const Steps& more) {
  first.insert(first.end(), more.begin(), more.end());
  return first;
}

TEST_F(Lower, APersistentRowReachesRegistersByTheOfferedStep) {
  lower_steps(softmax_text, row_per_block);
  EXPECT_EQ(plan("e").memory, Memory::Shared);
  ASSERT_EQ(plan("e").fixes.size(), 1U);
  lower_steps(softmax_text, row_per_block + Steps{plan("e").fixes[0].step});
  EXPECT_EQ(plan("e").memory, Memory::Local);
  EXPECT_EQ(plan("e").elements, 5);
  EXPECT_EQ(lowered.program.kernels.size(), 1U);
}

TEST_F(Lower, AWholeTensorIsComputedOnceInAKernelOfItsOwn) {
  lower_steps(bias_text, {"parallelize y 0 BIDx", "inline t 1"});
  ASSERT_EQ(lowered.program.kernels.size(), 2U);
  EXPECT_EQ(lowered.program.kernels[1].reason,
            "cut after `c`: it is computed once, not by every block of `t`");
  EXPECT_EQ(plan("c").memory, Memory::Global);
}

TEST_F(Lower, ATileThatOtherThreadsReadIsSharedAndHasBothBarriers) {
  lower_steps(transpose_text, through_tile);
  EXPECT_EQ(plan("t").memory, Memory::Shared);
  EXPECT_THAT(plan("t").reason, HasSubstr("`y` reads what other threads computed"));
  EXPECT_EQ(all<ir::Barrier>().size(), 2U);
  lower_steps(transpose_text, through_tile + Steps{"parallelize y 0 BIDx"});
  EXPECT_EQ(all<ir::Barrier>().size(), 1U);
}

TEST_F(Lower, PaddingAndSwizzlesChangeOnlyTheStorage) {
  lower_steps(transpose_text, through_tile + Steps{"layout t 1 2 pad 1"});
  EXPECT_EQ(plan("t").elements, 32 * 33);
  lower_steps(transpose_text, through_tile + Steps{"swizzle t 1"});
  EXPECT_EQ(plan("t").elements, 32 * 32);
  const auto has_xor = [](this const auto& self, const Expr& expr) -> bool {
    return expr.kind() == ExprKind::Xor ||
           std::ranges::any_of(expr.operands(), [&](const Expr& one) { return self(one); });
  };
  EXPECT_TRUE(
      std::ranges::any_of(all<ir::Store>(),
                          [&](const ir::Store& store) { return has_xor(store.target.index); }) ||
      std::ranges::any_of(all<ir::Let>(), [&](const ir::Let& let) { return has_xor(let.value->index); }));
}

TEST_F(Lower, ProblemsNameTheAxisAndAWayOut) {
  lower_steps("input x f32[4096]; y = neg(x); output y", {"parallelize y 0 TIDx"});
  expect_problem("launch-too-large", "axis 0 (d0) of `y` needs 4096 threads", "split y 0 256");
  lower_steps("input x f32[64, 64]; y = neg(x); output y", {"parallelize y 0 TIDy", "parallelize y 1 TIDx"});
  expect_problem("too-many-threads", "4096 threads", "split y 1 16");
  lower_steps(transpose_text, through_tile + Steps{"memory t local"});
  expect_problem("memory-out-of-reach", "`t` is in local memory, but `y` reads what other threads computed",
                 "propagate y t");
  lower_steps("input x f32[512, 512]; t = neg(x); y = exp(t); output y", {"memory t shared"});
  expect_problem("shared-too-large", "1 MiB of it for `t`", "inline_most t");
  lower_steps(bias_text, {"parallelize y 1 vectorize"});
  expect_problem("extent-not-constant", "axis 1 (N) of `y` is vectorize", "specialize N");
}

TEST_F(Lower, VectorsAreAsWideAsTheSizesAllow) {
  const Steps steps = {"split y 1 8", "parallelize y 2 vectorize"};
  lower_steps("size N = 64; input x bf16[3, N]; y = neg(x); output y", steps);
  EXPECT_THAT(copy_widths(), ElementsAre(8, 8));
  EXPECT_TRUE(all<ir::If>().empty());
  lower_steps("size N = 66; input x bf16[3, N]; y = neg(x); output y", steps);
  EXPECT_THAT(copy_widths(), ElementsAre(2, 2));
  EXPECT_THAT(messages(lowered.notes), HasSubstr("loads of `x` in `y` are 2 elements wide, not 8"));
}

TEST_F(Lower, MisalignedRowsGetWholeVectorsThroughTheirCaches) {
  lower_steps(
      "size N = 67; input x f32[5, N]; y = neg(x); output y",
      {"cache_after x as t", "split y 1 4", "propagate y", "parallelize y 0 BIDx", "parallelize y 1 TIDx",
       "parallelize y 2 misaligned_vectorize", "parallelize_like y", "inline_most"});
  EXPECT_THAT(copy_widths(), ElementsAre(4, 4));
  for (const ir::If& branch : all<ir::If>())
    EXPECT_NE(branch.condition().kind(), ExprKind::Zero) << "alignment is tested at run time";
}

TEST_F(Lower, UnswitchingLeavesACopyWithoutTests) {
  lower_steps("size N = 30; input x f32[N]; y = neg(x); output y",
              {"split y 0 4", "parallelize y 1 unswitch"});
  const std::vector<ir::If> branches = all<ir::If>();
  ASSERT_EQ(branches.size(), 2U);
  EXPECT_EQ(branches[0].otherwise.size(), 1U);
  ir::for_each_statement(branches[0].then,
                         [](const ir::Statement& statement) { EXPECT_FALSE(statement.as<ir::If>()); });
}

TEST_F(Lower, PaddedThreadsReduceByShuffles) {
  lower_steps("input x f32[3, 17]; y = sum(x, axes=[1]); output y", {"parallelize y 1 TIDx pad"});
  EXPECT_EQ(lowered.program.kernels[0].launch[index_of(Parallel::TIDx)], 32);
  EXPECT_EQ(lowered.program.functions.at(0).name, "warp_sum");
}

TEST_F(Lower, GroupedReductionsShareOneCall) {
  lower_steps("input x f32[128]; a = sum(x); b = max(x); output a; output b",
              {"group a b", "parallelize b 0 TIDx"});
  EXPECT_EQ(all<ir::Call>().size(), 1U);
}

TEST_F(Lower, BlocksWaitForEachOtherOnlyWhenAllNeedTheResult) {
  const Steps steps = {"split s 0 32", "propagate s", "parallelize s 0 BIDx", "parallelize s 1 TIDx",
                       "parallelize_like s"};
  lower_steps("size N = 200; input x f32[N]; s = sum(x); output s", steps);
  EXPECT_FALSE(lowered.program.kernels.at(0).cooperative);
  EXPECT_EQ(all<ir::Arrive>().size(), 1U);
  lower_steps("size N = 200; input x f32[N]; s = sum(x); y = sub(x, s); output y", steps);
  ASSERT_EQ(lowered.program.kernels.size(), 1U);
  EXPECT_TRUE(lowered.program.kernels[0].cooperative);
  lower_steps("size N = 1000000; input x f32[N]; s = sum(x); y = sub(x, s); output y", steps);
  expect_problem("grid-not-resident", "all 31250 must run at once", "cut s");
}

TEST_F(Lower, APipelineKeepsCopiesInFlightBehindOneBarrier) {
  lower_steps("input x f32[160, 32]; y = permute(x, axes=[1, 0]); output y",
              Steps{"cache_after x as t via cp_async"} + through_tile + Steps{"pipeline t 3"});
  EXPECT_EQ(plan("t").elements, 3 * 32 * 32);
  EXPECT_EQ(all<ir::Barrier>().size(), 1U);
  EXPECT_EQ(all<ir::AsyncWait>().at(0).pending, 1);
  EXPECT_THAT(all<ir::Copy>(), Each(testing::Field(&ir::Copy::async, true)));
}

TEST_F(Lower, DeadBuffersAreReused) {
  const std::string_view chain = "input x f32[256]; a = neg(x); b = exp(a); c = neg(b); y = abs(c); output y";
  lower_steps(chain, {"memory a shared", "memory b shared", "memory c shared", "parallelize y 0 TIDx"});
  EXPECT_EQ(shared_layout(lowered.program, lowered.program.kernels[0]).bytes, 2 * 1024);
  lower_steps(chain, {});
  EXPECT_EQ(std::ranges::count_if(lowered.program.buffers,
                                  [](const ir::Buffer& buffer) { return bool(buffer.reuses); }),
            1);
}

TEST_F(Lower, MagicZeroAppearsOnlyWhenAskedForAndUsed) {
  const Steps unrolled = {"split y 1 4", "parallelize y 2 unroll"};
  lower_steps(bias_text, unrolled);
  EXPECT_TRUE(all<ir::MagicZero>().empty());
  lower_steps(bias_text, {"magic_zero on"});
  EXPECT_TRUE(all<ir::MagicZero>().empty());
  lower_steps(bias_text, unrolled + Steps{"magic_zero on"});
  EXPECT_FALSE(all<ir::MagicZero>().at(0).refresh);
  EXPECT_TRUE(all<ir::MagicZero>().at(1).refresh);
}

TEST_F(Lower, AnInputIsOverwrittenDirectlyOnlyByTheThreadThatReadIt) {
  lower_steps("input x f32[64]; y = neg(x); output y overwrites=x", {"parallelize y 0 BIDx"});
  EXPECT_EQ(lowered.program.kernels.size(), 1U);
  lower_steps("input x f32[64]; y = shift(x, offsets=[1]); output y overwrites=x", {"parallelize y 0 BIDx"});
  EXPECT_EQ(lowered.program.kernels.size(), 2U);
}

TEST_F(Lower, ATrimmedSplitCoversOnlyTheValidRange) {
  lower_steps("input x f32[34]; y = shift(x, offsets=[2], pad=[0]); output y",
              {"split y 0 32 trim", "parallelize y 0 BIDx", "parallelize y 1 TIDx"});
  EXPECT_EQ(lowered.program.kernels.at(0).launch[index_of(Parallel::BIDx)], 1);
}

TEST_F(Lower, ALaunchSizeAsAFactorIsThatOfAnotherAxis) {
  lower_steps(bias_text,
              {"split t 1 96", "parallelize t 2 TIDx", "split y 1 blockDim.x", "parallelize y 2 TIDx"});
  EXPECT_EQ(lowered.program.kernels.at(0).launch[index_of(Parallel::TIDx)], 96);
}

TEST_F(Lower, AnRfactorOfAnAxisMergedWithASizeOfOneIsRight) {
  lower_steps("size M = 11; input x f32[M, 1]; y = sum(x, axes=[0]); output y",
              {"merge y 1 0", "split y 0 8", "rfactor y 1 as part"});
  EXPECT_TRUE(lowered.problems.empty());
}

TEST(IndexType, Has64BitsExactlyWhenATensorNeedsThem) {
  const auto type_at = [](int64_t count) {
    return program_of(scheduled(cat("size N = ", count, "; input x i8[N]; y = neg(x); output y"))).index_type;
  };
  EXPECT_EQ(type_at(2147483647), DType::I32);
  EXPECT_EQ(type_at(2147483648), DType::I64);
}

}  // namespace
}  // namespace fusescope
