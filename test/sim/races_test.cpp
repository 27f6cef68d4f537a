// Races are found whichever thread or block the simulator happens to run first.
#include "codegen/print.h"
#include "sim/rig.h"

namespace fusescope::sketch {
namespace {

class SharedRaces : public Rig {
 protected:
  const BufferId x = input("x", DType::F32, 256, 16);
  const BufferId y = output("y", DType::F32, 256);
  const BufferId tile = shared("tile", DType::F32, 64, 16);
  const Expr t = thread_x(64);
  const Statement fill = store(tile, t, at(x, t));
  const Statement commit = {AsyncCommit{}};
};

TEST_F(SharedRaces, ABarrierOrdersAnExchange) {
  kernel(1, 64, {allocate(tile), fill, barrier(), store(y, t, at(tile, 63 - t))});
  ASSERT_EQ(outcome(), "ok");
  EXPECT_EQ(values(y)[1], 62);
}

TEST_F(SharedRaces, TheReportNamesBufferThreadsAndLines) {
  kernel(1, 64, {allocate(tile), fill, when(equal(t, 40), {store(y, 0, at(tile, 3))})});
  const Listing cuda = print_cuda(program, default_target()).listing;
  options.line_of = [&](const Statement* statement) { return cuda.line_of(statement); };
  const int write = cuda.line_of(&body()[1]);
  const int read = cuda.line_of(body()[2].as<If>()->then.data());
  ASSERT_THAT(cuda.line_text(read), HasSubstr("tile[3]"));
  EXPECT_EQ(outcome(), "fault: thread 40 of block 0 reads shared `tile[3]` (CUDA line " +
                           std::to_string(read) + "), which thread 3 of block 0 writes (CUDA line " +
                           std::to_string(write) +
                           "), with no barrier between them [race]\n  note: in kernel `demo`");
}

TEST_F(SharedRaces, AReadThatRunsFirstIsARaceToo) {
  kernel(1, 64, {allocate(tile), fill, when(equal(t, 3), {store(y, 0, at(tile, 40))})});
  EXPECT_THAT(outcome(), AllOf(HasSubstr("[race]"), HasSubstr("thread 40"), HasSubstr("thread 3 ")));
}

TEST_F(SharedRaces, LanesOfOneWarpAreNotOrdered) {
  kernel(1, 64, {allocate(tile), fill, store(y, t, at(tile, bit_xor(t, 1)))});
  EXPECT_THAT(outcome(), HasSubstr("[race]"));
}

TEST_F(SharedRaces, TwoWritesOfOneValue) {
  kernel(1, 64, {allocate(tile), store(tile, t / 2, f32(0))});
  EXPECT_THAT(outcome(), HasSubstr("[race]"));
}

TEST_F(SharedRaces, TheNextTripOverwritesWhatIsStillRead) {
  const Expr trip = index("trip", 4);
  const Statement drain = store(y, trip * 64 + t, at(tile, 63 - t));
  kernel(1, 64, {loop(trip, {allocate(tile), fill, barrier(), drain, barrier()})});
  EXPECT_EQ(outcome(), "ok");
  body() = {loop(trip, {allocate(tile), fill, barrier(), drain})};
  EXPECT_THAT(outcome(), HasSubstr("[race]"));
}

TEST_F(SharedRaces, TheWriterIsOneOfManyReaders) {
  for (const int writer : {0, 1, 63}) {
    program.kernels.clear();
    kernel(1, 64,
           {allocate(tile), fill, barrier(), store(y, t, at(tile, 5)),
            when(equal(t, writer), {store(tile, 5, f32(0))})});
    EXPECT_THAT(outcome(), HasSubstr("[race]")) << writer;
  }
}

TEST_F(SharedRaces, ReuseByASmallerTypeNeedsABarrier) {
  const BufferId halves = shared("halves", DType::BF16, 64);
  program.buffers[halves].reuses = tile;
  const Statement reuse = store(halves, t, constant(1.0, DType::BF16));
  kernel(1, 64, {allocate(tile), fill, barrier(), allocate(halves), reuse});
  EXPECT_EQ(outcome(), "ok");
  body().push_back(barrier());
  body().push_back(store(y, t, at(tile, t)));
  EXPECT_THAT(outcome(), AllOf(HasSubstr("[unwritten-read]"), HasSubstr("hold part of `halves`")));
  body() = {allocate(tile), fill, allocate(halves), reuse};
  EXPECT_THAT(outcome(), AllOf(HasSubstr("[race]"), HasSubstr("as part of `tile`")));
}

TEST_F(SharedRaces, AsyncCopiesLandAtTheWaitThatCoversThem) {
  const Expr lane = thread_x(16);
  const Block start = {allocate(tile), wide_copy({tile, lane * 2}, {x, lane * 2}, 2, true), commit,
                       wide_copy({tile, 32 + lane * 2}, {x, 100 + lane * 2}, 2, true), commit};
  const auto then = [&](const Block& rest) {
    program.kernels.clear();
    Block& all = kernel(1, 16, start).body;
    all.insert(all.end(), rest.begin(), rest.end());
    return outcome();
  };
  const Statement read_first = store(y, lane, at(tile, lane));
  const Statement read_second = store(y, lane, at(tile, 32 + lane));
  EXPECT_EQ(then({{AsyncWait{1}}, barrier(), read_first}), "ok");
  EXPECT_EQ(then({{AsyncWait{0}}, barrier(), read_second}), "ok");
  EXPECT_EQ(values(y)[7], 107);
  EXPECT_THAT(then({{AsyncWait{1}}, barrier(), read_second}), HasSubstr("waited for its async copy"));
  EXPECT_THAT(then({barrier(), {AsyncWait{0}}, read_first}), HasSubstr("[race]"));
  EXPECT_THAT(then({store(tile, lane * 2, f32(0))}), HasSubstr("[race]"));
}

TEST_F(SharedRaces, AWaitDoesNotCoverAnUncommittedCopy) {
  kernel(1, 64,
         {allocate(tile), wide_copy({tile, t}, {x, t}, 1, true), {AsyncWait{0}}, store(y, t, at(tile, t))});
  EXPECT_THAT(outcome(), HasSubstr("[unwritten-read]"));
}

class GlobalRaces : public Rig, public testing::WithParamInterface<int> {
 protected:
  GlobalRaces() { options.seed = GetParam(); }

  const BufferId y = output("y", DType::I32, 6);
  const BufferId parts = global("parts", DType::I32, 6, Role::Temporary);
  const BufferId counter = global("counter", DType::I32, 2, Role::Counter);
  const Expr b = block_x(6);
  const Expr is_last = index("is_last", 2);
  const Statement publish = when(equal(thread_x(40), 39), {store(parts, b, i32(b))});
  const Statement neighbour = when(equal(thread_x(40), 0), {store(y, b, at(parts, (b + 1) % 6))});
  const Statement grid_barrier = {Barrier{.scope = Sharing::Grid, .counter = counter}};

  [[nodiscard]] Statement in_last_block(const Statement& work) const {
    return when(both(equal(is_last, 1), equal(thread_x(40), 0)), {work});
  }
};
INSTANTIATE_TEST_SUITE_P(BlockOrders, GlobalRaces, testing::Values(0, 1, 2, 3));

TEST_P(GlobalRaces, OnlyAGridBarrierOrAKernelsEndOrdersBlocks) {
  kernel(6, 40, {publish, barrier(), neighbour});
  EXPECT_THAT(outcome(), AllOf(HasSubstr("[race]"), HasSubstr("`parts["), HasSubstr("grid barrier")));

  body() = {publish, grid_barrier, neighbour};
  ASSERT_EQ(outcome(), "ok");
  EXPECT_THAT(values(y), ElementsAre(1, 2, 3, 4, 5, 0));

  body() = {publish};
  kernel(6, 40, {neighbour});
  ASSERT_EQ(outcome(), "ok");
  EXPECT_THAT(values(y), ElementsAre(1, 2, 3, 4, 5, 0));
}

TEST_P(GlobalRaces, EveryBlockMustReachAGridBarrier) {
  kernel(6, 40, {when(less(b, 5), {grid_barrier})});
  EXPECT_THAT(outcome(), AllOf(HasSubstr("[divergent-barrier]"), HasSubstr("block 5 does not")));
}

TEST_P(GlobalRaces, TheLastToArriveSeesItsOwnGroupOnly) {
  const Expr group = b / 3;
  const Statement arrive = {Arrive{{counter, group}, 3, is_last}};
  const auto sum_from = [&](const Expr& first) {
    return in_last_block(
        store(y, group, plus(plus(at(parts, first), at(parts, first + 1)), at(parts, first + 2))));
  };
  kernel(6, 40, {publish, arrive, sum_from(group * 3)});
  ASSERT_EQ(outcome(), "ok");
  EXPECT_THAT(values(y), ElementsAre(3, 12, 0, 0, 0, 0));

  body() = {publish, arrive, sum_from(group * 2)};
  EXPECT_THAT(outcome(), HasSubstr("[race]"));
  body() = {arrive, publish, barrier(), sum_from(group * 3)};
  EXPECT_THAT(outcome(), HasSubstr("[race]"));
}

TEST_P(GlobalRaces, AWrongNumberOfArrivals) {
  kernel(6, 40, {{Arrive{{counter, 0}, 7, is_last}}});
  EXPECT_THAT(outcome(), HasSubstr("expects 7 blocks, but only 6 arrived"));
  body() = {{Arrive{{counter, 0}, 3, is_last}}};
  EXPECT_THAT(outcome(), HasSubstr("arrives there as well"));
}

TEST_P(GlobalRaces, AnInputIsOverwrittenOnlyAfterEveryReader) {
  const BufferId s = global("s", DType::I32, 1, Role::InOut);
  const Statement read = when(equal(thread_x(40), 0), {store(y, b, at(s))});
  const Statement overwrite = store(s, 0, i32(9));
  kernel(6, 40, {read, {Arrive{{counter, 0}, 6, is_last}}, in_last_block(overwrite)});
  EXPECT_EQ(outcome(), "ok");

  for (int late = 0; late < 6; ++late) {
    const Statement arrive = {Arrive{{counter, 0}, 5, is_last}};
    body() = {read, when(negate(equal(b, late)), {arrive, in_last_block(overwrite)})};
    EXPECT_THAT(outcome(), HasSubstr("[race]")) << late;
    body() = {read, barrier(), when(both(equal(b, late), equal(thread_x(40), 0)), {overwrite})};
    EXPECT_THAT(outcome(), HasSubstr("[race]")) << late;
  }
}

}  // namespace
}  // namespace fusescope::sketch
