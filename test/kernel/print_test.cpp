#include "kernel/print.h"

#include <gmock/gmock.h>

#include "kernel/sketch.h"

namespace fusescope::sketch {
namespace {

struct PrintLoops : testing::Test, Sketch {
  Expr n = size("N");
  BufferId x = input("x", DType::BF16, n * 8);
  BufferId y = output("y", DType::F32, 8);
};

TEST_F(PrintLoops, ShowsTheNestWithItsParallelTypes) {
  const BufferId sum = local("sum", DType::F32);
  const Expr row = block_x(8);
  const Expr i = index("i", n);
  kernel(8, 1,
         {loop(row,
               {allocate(sum), store(sum, 0, f32(0)),
                loop(i, {store(sum, 0, plus(at(sum), cast(at(x, i), DType::F32)))}), store(y, row, at(sum))},
               Parallel::BIDx)});
  EXPECT_EQ(print_loops(program).text, R"(input bf16 x[N * 8]
output f32 y[8]

kernel demo(BIDx 8):
  for blockIdx.x < 8 [BIDx]:
    local f32 sum
    sum = 0
    for i < N:
      sum = sum + f32(x[i])
    y[blockIdx.x] = sum
)");
}

TEST_F(PrintLoops, LinesKnowTheirStatementsAndTheirIndices) {
  const Expr tx = thread_x(8);
  Statement copy = store(y, tx, f32(1));
  copy.origin = {.tensor = TensorId(1), .step = 2};
  const Kernel& printed = kernel(1, 8, {when(less(tx, n), {copy})});
  const Listing listing = print_loops(program);

  const int number = listing.line_of(printed.body[0].as<If>()->then.data());
  const SourceLine& line = listing.lines.at(number - 1);
  EXPECT_EQ(line.origin, copy.origin);
  EXPECT_EQ(line.kernel, 0);
  const Span& span = line.spans.at(0);
  EXPECT_EQ(listing.line_text(number).substr(span.begin, span.end - span.begin), "threadIdx.x");
  EXPECT_EQ(span.buffer, y);
  EXPECT_EQ(listing.lines.at(number - 2).spans.at(0).kind, SpanKind::Predicate);
}

TEST_F(PrintLoops, ASharedValueIsPrintedOnce) {
  Value value = at(y);
  for (int level = 0; level < 60; ++level) value = times(value, value);
  kernel(1, 1, {store(y, 0, value)});
  EXPECT_LT(print_loops(program).lines.size(), 70);
}

}  // namespace
}  // namespace fusescope::sketch
