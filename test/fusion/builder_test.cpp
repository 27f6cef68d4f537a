#include "fusion/builder.h"

#include <gmock/gmock.h>

#include "support/fusions.h"

namespace fusescope {
namespace {

TEST(Builder, MakesWhatTheTextFormDoes) {
  FusionBuilder f("softmax");
  const Var x = f.input("x", DType::BF16, {8, f.size("N", 512)});
  const Var e = ops::exp(x - x.max({1}, true));
  f.output("y", (e / e.sum({1}, true)).to(DType::F32) * 0.5);
  EXPECT_TRUE(same_structure(
      value_of(std::move(f).build()),
      fusion_of(
          "size N = 4; input x bf16[8, N]; m = max(x, axes=[1], keepdim=true); d = sub(x, m); e = exp(d);"
          "s = sum(e, axes=[1], keepdim=true); q = div(e, s); c = cast(q, dtype=f32); y = mul(c, 0.5); "
          "output y")));
}

TEST(Builder, ReportsTheFirstMistake) {
  FusionBuilder f;
  const Var x = f.input("x", DType::F32, {4});
  f.output("y", (x + f.input("w", DType::F32, {5})).sum({3}));
  EXPECT_EQ(std::move(f).build().error().code, "shape-mismatch");
}

}  // namespace
}  // namespace fusescope
