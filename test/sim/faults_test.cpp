// Bounds, alignment, unwritten memory, divergence and overflow.
#include "sim/rig.h"

namespace fusescope::sketch {
namespace {

class Faults : public Rig {
 protected:
  const BufferId x = input("x", DType::F32, 64, 16);
  const BufferId y = output("y", DType::F32, 64);
  const Expr t = thread_x(64);

  /// A temporary of 64 elements a thread, block or grid.
  BufferId temporary(Memory memory) {
    return program.buffers.add({"tmp", DType::F32, memory, Role::Temporary, 64, 16});
  }
  static constexpr std::array memories = {Memory::Local, Memory::Shared, Memory::Global};
};

TEST_F(Faults, OutOfBoundsAtEitherEnd) {
  kernel(1, 64, {store(y, t, at(x, t + 1))});
  EXPECT_THAT(outcome(), HasSubstr("thread 63 of block 0 reads global `x[64]`, but `x` has 64 elements"));
  for (const Memory memory : memories) {
    const BufferId tmp = temporary(memory);
    body() = {allocate(tmp), store(tmp, t - 1, f32(0))};
    EXPECT_THAT(outcome(), AllOf(HasSubstr("[out-of-bounds]"), HasSubstr("`tmp[-1]`")));
  }
}

TEST_F(Faults, WideAccessesMustBeAligned) {
  const BufferId v = local("v", DType::F32, 4, 16);
  kernel(1, 8, {allocate(v), wide_copy({v, 0}, {x, thread_x(8) * 6}, 4)});
  EXPECT_THAT(outcome(), AllOf(HasSubstr("[misaligned]"), HasSubstr("thread 1 "), HasSubstr("byte 24")));
  body() = {allocate(v), wide_copy({v, 0}, {x, thread_x(8) * 4}, 4)};
  EXPECT_EQ(outcome(), "ok");
  program.buffers[x].alignment = 8;
  EXPECT_THAT(outcome(), HasSubstr("only aligned to 8"));
}

TEST_F(Faults, UnwrittenElements) {
  kernel(1, 64, {});
  for (const Memory memory : memories) {
    const BufferId tmp = temporary(memory);
    body() = {allocate(tmp), when(less(t, 50), {store(tmp, t, f32(0))}), barrier(), store(y, t, at(tmp, t))};
    EXPECT_THAT(outcome(),
                AllOf(HasSubstr("[unwritten-read]"), HasSubstr("thread 50 "), HasSubstr("`tmp[50]`")));
  }
  body() = {store(y, t, plus(at(y, t), f32(1)))};
  EXPECT_THAT(outcome(), HasSubstr("[unwritten-read]"));
}

TEST_F(Faults, AnAllocateForgetsTheTripBefore) {
  const Expr trip = index("trip", 2);
  kernel(1, 64, {});
  for (const Memory memory : {Memory::Local, Memory::Shared}) {
    const BufferId tmp = temporary(memory);
    body() = {
        loop(trip, {allocate(tmp), when(equal(trip, 0), {store(tmp, t, f32(0))}), store(y, t, at(tmp, t))})};
    EXPECT_THAT(outcome(), HasSubstr("[unwritten-read]"));
  }
}

TEST_F(Faults, SharedMemoryDoesNotOutliveItsBlock) {
  const BufferId tmp = temporary(Memory::Shared);
  kernel(2, 64,
         {allocate(tmp), when(equal(block_x(2), 0), {store(tmp, t, f32(0))}, {store(y, t, at(tmp, t))})});
  EXPECT_THAT(outcome(), AllOf(HasSubstr("[unwritten-read]"), HasSubstr("block 1")));
}

TEST_F(Faults, ReuseEndsTheOwnersContents) {
  kernel(1, 64, {});
  for (const Memory memory : memories) {
    const BufferId owner = temporary(memory);
    const BufferId heir = temporary(memory);
    program.buffers[heir].name = "heir";
    program.buffers[heir].reuses = owner;
    body() = {allocate(owner), store(owner, t, f32(1)), allocate(heir), store(heir, t, f32(2)),
              store(y, t, at(heir, t))};
    EXPECT_EQ(outcome(), "ok");
    body().back() = store(y, t, at(owner, t));
    EXPECT_THAT(outcome(), HasSubstr("hold part of `heir`"));
  }
}

TEST_F(Faults, BarriersThatSomeThreadsMiss) {
  kernel(1, 64, {when(less(t, 40), {barrier()})});
  EXPECT_THAT(outcome(), AllOf(HasSubstr("[divergent-barrier]"), HasSubstr("thread 40 does not")));
  body() = {when(less(t, 32), {barrier()})};
  EXPECT_THAT(outcome(), HasSubstr("thread 32 does not"));
  body() = {when(less(t, 32), {barrier()}, {barrier()})};
  EXPECT_THAT(outcome(), HasSubstr("thread 32 waits at another"));
}

TEST_F(Faults, ShufflesNeedTheWholeWarp) {
  const Statement exchange = store(y, t, compute(Primitive::ShuffleXor, {at(x, t), i32(1)}));
  kernel(1, 64, {when(less(t, 32), {exchange})});
  EXPECT_EQ(outcome(), "ok");
  body() = {when(less(t, 40), {exchange})};
  EXPECT_THAT(outcome(), AllOf(HasSubstr("[divergent-shuffle]"), HasSubstr("thread 40 of its warp")));
  program.kernels.clear();
  kernel(1, 48, {exchange});
  EXPECT_THAT(outcome(), HasSubstr("only 16 threads"));
}

TEST_F(Faults, APartOfAnIndexOverflows) {
  const Expr n = size("N");
  const Expr wrapped = (t * n) % 61;
  arguments.sizes = {{"N", 50'000'000}};
  kernel(1, 64, {store(y, t, at(x, wrapped))});
  EXPECT_THAT(outcome(),
              AllOf(HasSubstr("[index-overflow]"), HasSubstr("thread 43 "), HasSubstr("2150000000")));

  body() = {when(less(t, 43), {store(y, t, at(x, wrapped))})};
  EXPECT_EQ(outcome(), "ok");
  body() = {store(y, t, at(x, select(less(t, 43), wrapped, 0)))};
  EXPECT_EQ(outcome(), "ok");
  body() = {store(y, t, at(x, wrapped))};
  program.index_type = DType::I64;
  EXPECT_EQ(outcome(), "ok");
}

}  // namespace
}  // namespace fusescope::sketch
