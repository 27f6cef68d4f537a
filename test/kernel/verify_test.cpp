#include "kernel/verify.h"

#include <gmock/gmock.h>

#include "kernel/sketch.h"

namespace fusescope::sketch {
namespace {

using testing::HasSubstr;

struct Verify : testing::Test, Sketch {
  BufferId x = input("x", DType::F32, 256, 16);
  BufferId y = output("y", DType::F32, 256);
  Expr tx = thread_x(64);

  /// The complaint about one kernel of 2 blocks of 64 threads, or "fine".
  std::string verdict(Block body, bool finished = true) {
    program.kernels.clear();
    kernel(2, 64, std::move(body));
    return verdict(finished);
  }
  std::string verdict(bool finished = true) {
    const Result<void> result = verify(program, finished);
    return result ? "fine" : result.error().message;
  }
  Statement shuffle() { return store(y, tx, compute(Primitive::ShuffleXor, {at(x, tx), i32(1)})); }
};

TEST_F(Verify, AFaultIsABugThatNamesItsKernelAndOrigin) {
  Statement wrong = store(y, tx, i32(1));
  wrong.origin.step = 3;
  kernel(1, 64, {store(y, tx, at(x, tx)), wrong});
  const Diagnostic bug = verify(program, true).error();
  EXPECT_EQ(bug.severity, Severity::Bug);
  EXPECT_EQ(bug.message, "i32 is stored in `y`, which holds f32, in kernel `demo`");
  EXPECT_EQ(bug.highlights.at(0).step, 3);
}

TEST_F(Verify, PrimitivesMeetOnlyTheirTypes) {
  const auto raw = [](Primitive primitive, std::vector<Value> operands) {
    return std::make_shared<const ValueNode>(
        ValueNode{.kind = ValueKind::Apply, .primitive = primitive, .operands = std::move(operands)});
  };
  EXPECT_THAT(verdict({store(y, 0, raw(Primitive::Add, {f32(1), i32(tx)}))}),
              HasSubstr("add cannot give f32 from f32, i32"));
  EXPECT_THAT(verdict({store(y, 0, raw(Primitive::Neg, {cast(at(x), DType::BF16)}))}),
              HasSubstr("neg cannot give f32 from bf16"));
  EXPECT_THAT(verdict({store(y, 0, raw(Primitive::Add, {f32(1)}))}), HasSubstr("add has 1 operand"));
}

TEST_F(Verify, BuffersAndIndicesStayInTheirScopes) {
  const BufferId sum = local("sum", DType::F32);
  const Expr i = index("i", 4);
  EXPECT_EQ(verdict({allocate(sum), loop(i, {store(sum, 0, at(x, i))})}), "fine");
  EXPECT_THAT(verdict({loop(i, {allocate(sum)}), store(sum, 0, f32(0))}), HasSubstr("`sum` is out of scope"));
  EXPECT_THAT(verdict({loop(i, {}), store(y, i, f32(0))}), HasSubstr("index `i` is out of scope"));
  EXPECT_THAT(verdict({loop(i, {loop(i, {})})}), HasSubstr("defined within its own scope"));
  EXPECT_THAT(verdict({store(x, 0, f32(0))}), HasSubstr("input `x` is written"));
}

TEST_F(Verify, OnlyAFinishedProgramNeedsItsParametersAndPlainLoops) {
  const Statement unlisted = store(y, size_symbol("N"), f32(0));
  const Statement vector = loop(index("i", 4), {}, Parallel::Vectorize);
  EXPECT_EQ(verdict({unlisted, vector}, false), "fine");
  EXPECT_THAT(verdict({unlisted}), HasSubstr("size `N` is not among the parameters"));
  EXPECT_THAT(verdict({vector}), HasSubstr("a vectorize loop is left"));
}

TEST_F(Verify, CopiesAreAsWideAsTheirEndsAllow) {
  const BufferId held = local("held", DType::F32, 4, 16);
  const auto copy = [&](Copy node) { return verdict({allocate(held), {std::move(node)}}); };
  EXPECT_EQ(copy({{held, 0}, {x, tx * 4}, 4}), "fine");
  EXPECT_THAT(copy({{held, 0}, {x, 0}, 3}), HasSubstr("12 bytes wide"));
  EXPECT_THAT(copy({{y, 0}, {held, 0}, 4}), HasSubstr("`y` is not aligned"));
  EXPECT_THAT(copy({{held, 0}, {x, 0}, 4, true}), HasSubstr("from global to shared"));
}

TEST_F(Verify, EveryThreadReachesABarrier) {
  const Expr row = index("row", 1000);
  EXPECT_EQ(verdict({when(less(block_x(2), 1), {barrier()})}), "fine");
  EXPECT_THAT(verdict({when(less(tx, 32), {barrier()})}), HasSubstr("not all threads reach it"));
  EXPECT_THAT(verdict({{Let{row, i32(tx + 1)}}, when(less(row, 9), {barrier()})}),
              HasSubstr("not all threads reach it"));

  const FunctionId meet = program.functions.add({.name = "meet", .body = {barrier()}});
  EXPECT_THAT(verdict({when(less(tx, 32), {{Call{meet}}})}), HasSubstr("meet depends on"));
}

TEST_F(Verify, AShuffleNeedsOnlyItsWarp) {
  EXPECT_EQ(verdict({when(less(tx, 32), {shuffle()})}), "fine");
  EXPECT_THAT(verdict({when(less(tx, 40), {shuffle()})}), HasSubstr("a shuffle depends on"));
}

TEST_F(Verify, AGridBarrierNeedsEveryBlockAndACooperativeLaunch) {
  const Statement wait = {Barrier{Sharing::Grid, {}, global("count", DType::I32, 1, Role::Counter)}};
  EXPECT_THAT(verdict({when(less(block_x(2), 1), {wait})}), HasSubstr("not all threads reach it"));
  EXPECT_THAT(verdict({wait}), HasSubstr("needs a cooperative launch"));
  program.kernels[0].cooperative = true;
  EXPECT_EQ(verdict(), "fine");
}

TEST_F(Verify, AReusedBufferIsLargeEnough) {
  const BufferId small = shared("small", DType::F32, 8);
  program.buffers[shared("large", DType::F64, 8)].reuses = small;
  EXPECT_THAT(verdict(), HasSubstr("`large` cannot reuse `small`"));
}

}  // namespace
}  // namespace fusescope::sketch
