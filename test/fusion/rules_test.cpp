#include <gmock/gmock.h>

#include "base/text.h"
#include "fusion/op_table.h"
#include "support/fusions.h"

namespace fusescope {
namespace {

using testing::HasSubstr;

constexpr std::string_view rule_inputs =
    "size M = 6; size N = 8; input x f32[M, N]; input row f32[N]; input column f32[M, 1]; input h f16[M, N];"
    "input b bf16[M, N]; input i i32[M, N]; input small i8[N]; input byte u8[N]; input flag bool[M, N];"
    "input z c64[N]; input d f64[N]; input point f64[]; input scale f64 = 0.5; input tiny f8e4m3[N];"
    "input index i64[3]; input w f32[5, N]; input batch f32[4, 1, N, 3];";

/// The type of the last result, or the error's code and message.
std::string outcome(std::string_view lines) {
  const Result<Fusion> fusion = parse_fusion_text(cat(rule_inputs, lines));
  if (!fusion) return cat(fusion.error().code, ": ", fusion.error().message);
  return type_text(fusion->tensors.back().dtype, fusion->tensors.back().shape);
}

TEST(Rules, BroadcastFromTheLastAxis) {
  EXPECT_EQ(outcome("y = add(column, row)"), "f32[M, N]");
  EXPECT_EQ(outcome("y = where(flag, row, 0)"), "f32[M, N]");
  EXPECT_THAT(outcome("y = add(x, w)"), HasSubstr("only a literal 1 broadcasts"));
}

TEST(Rules, ANumberMayWrapOnlyWhereTheResultDoes) {
  EXPECT_THAT(outcome("y = clamp(small, -1000, 1000)"), HasSubstr("-1000 does not fit i8"));
  EXPECT_THAT(outcome("y = gt(byte, -1)"), HasSubstr("-1 does not fit u8"));
  EXPECT_EQ(outcome("y = add(byte, -1)"), "u8[N]");
}

TEST(Rules, PromoteAsPyTorchDoes) {
  EXPECT_EQ(outcome("y = add(h, b)"), "f32[M, N]");
  EXPECT_EQ(outcome("y = add(h, i)"), "f16[M, N]");
  EXPECT_EQ(outcome("y = mul(b, 2.5)"), "bf16[M, N]");
  EXPECT_EQ(outcome("y = mul(b, scale)"), "bf16[M, N]");
  EXPECT_EQ(outcome("y = mul(b, point)"), "bf16[M, N]");
  EXPECT_EQ(outcome("y = mul(i, point)"), "f64[M, N]");
  EXPECT_EQ(outcome("y = mul(i, 2.5)"), "f32[M, N]");
  EXPECT_EQ(outcome("y = add(flag, 1)"), "i64[M, N]");
  EXPECT_EQ(outcome("y = add(small, N)"), "i8[N]");
  EXPECT_EQ(outcome("y = add(small, byte)"), "i32[N]");
  EXPECT_EQ(outcome("y = add(z, d)"), "c128[N]");
  EXPECT_EQ(outcome("y = div(i, i)"), "f32[M, N]");
  EXPECT_EQ(outcome("y = lt(i, h)"), "bool[M, N]");
  EXPECT_EQ(outcome("y = abs(z)"), "f32[N]");
}

TEST(Rules, RefuseTypesThatAnOpDoesNotTake) {
  EXPECT_THAT(outcome("y = add(tiny, 1)"), HasSubstr("`add` does not take f8e4m3"));
  EXPECT_THAT(outcome("y = lt(z, z)"), HasSubstr("`lt` does not take c64"));
  EXPECT_THAT(outcome("y = bitwise_and(x, i)"), HasSubstr("`bitwise_and` does not take f32"));
  EXPECT_THAT(outcome("y = where(i, x, x)"), HasSubstr("the condition must be bool"));
  EXPECT_THAT(outcome("y = bitcast(h, dtype=i32)"), HasSubstr("f16 has 2 bytes and i32 has 4"));
  EXPECT_EQ(outcome("y = cast(tiny, dtype=bf16)"), "bf16[N]");
}

TEST(Rules, Reductions) {
  EXPECT_EQ(outcome("y = sum(x)"), "f32[]");
  EXPECT_EQ(outcome("y = sum(flag, axes=[-1], keepdim=true)"), "i64[M, 1]");
  EXPECT_EQ(outcome("y = max(i, axes=[0])"), "i32[N]");
  EXPECT_EQ(outcome("y = mean(i, axes=[0], dtype=f64)"), "f64[N]");
  EXPECT_EQ(outcome("a, m2, n = welford(b, axes=[1])"), "i64[M]");
  EXPECT_THAT(outcome("y = sum(x, axes=[2])"), HasSubstr("axis 2 is out of range for rank 2; use -2 to 1"));
  EXPECT_THAT(outcome("y = sum(x, axes=[1, -1])"), HasSubstr("axis 1 is listed twice"));
  EXPECT_THAT(outcome("y = var_mean(x)"), HasSubstr("has 2 results (var, mean)"));
}

TEST(Rules, Matmuls) {
  EXPECT_EQ(outcome("y = matmul(x, row)"), "f32[M]");
  EXPECT_EQ(outcome("y = matmul(row, row)"), "f32[]");
  EXPECT_EQ(outcome("y = matmul(x, batch)"), "f32[4, 1, M, 3]");
  EXPECT_EQ(outcome("y = linear(x, w, dtype=bf16)"), "bf16[M, 5]");
  EXPECT_EQ(outcome("p = broadcast(h, axes=[1]); q = broadcast(h, axes=[0]); y = mma(p, q, axes=[2])"),
            "f32[M, M]");
  EXPECT_THAT(outcome("y = matmul(x, w)"), HasSubstr("the summed axis is N in one and 5 in the other"));
}

TEST(Rules, Movement) {
  EXPECT_EQ(outcome("y = broadcast(x, axes=[0, -1])"), "f32[1, M, N, 1]");
  EXPECT_EQ(outcome("y = permute(batch, axes=[3, 0, 1, 2])"), "f32[3, 4, 1, N]");
  EXPECT_EQ(outcome("y = expand(column, shape=[2, -1, N])"), "f32[2, M, N]");
  EXPECT_EQ(outcome("y = reshape(x, shape=[N, -1])"), "f32[N, M]");
  EXPECT_EQ(outcome("y = slice(w, start=[-4, 0], stop=[99, N], step=[3, 1])"), "f32[2, N]");
  EXPECT_EQ(outcome("y = pad(w, widths=[[1, 2], [0, 0]])"), "f32[8, N]");
  EXPECT_EQ(outcome("y = cat(w, w, axis=0)"), "f32[10, N]");
  EXPECT_EQ(outcome("y = gather_window(index, window=[3], widths=[[1, 1]], strides=[2])"), "i64[2, 3]");
  EXPECT_EQ(outcome("y = index_select(x, index, axis=1)"), "f32[M, 3]");
  EXPECT_THAT(outcome("y = squeeze(x, axes=[0])"), HasSubstr("is not a literal 1"));
  EXPECT_THAT(outcome("y = pad(row, widths=[[-1, 0]])"), HasSubstr("the width -1 is negative"));
  EXPECT_THAT(outcome("y = reshape(index, shape=[4])"), HasSubstr("does not have as many elements"));
}

TEST(Rules, MarginsFollowShiftsAndWindows) {
  const auto margin = [](std::string_view lines) {
    const Margin last = fusion_of(cat("input x f32[9];", lines)).tensors.back().margins.front();
    return std::pair(last.start, last.stop);
  };
  EXPECT_THAT(margin("y = shift(x, offsets=[2])"), testing::Pair(0, 0));
  EXPECT_THAT(margin("y = shift(x, offsets=[2], pad=[1])"), testing::Pair(1, 0));
  EXPECT_THAT(margin("y = gather_window(x, window=[3], trim=false)"), testing::Pair(0, 2));
  EXPECT_THAT(
      margin("a = shift(x, offsets=[2], pad=[0]); b = shift(x, offsets=[-1], pad=[0]); y = add(a, b)"),
      testing::Pair(2, 1));
  EXPECT_THAT(outcome("y = shift(row, offsets=[1], pad=[2])"), HasSubstr("too-much-padding"));
}

TEST(Rules, Outputs) {
  EXPECT_THAT(outcome("output x"), HasSubstr("`x` is an input; copy it with `set`"));
  EXPECT_THAT(outcome("y = neg(x); output y; output y"), HasSubstr("is an output already"));
  EXPECT_THAT(outcome("y = neg(x); output y overwrites=h"), HasSubstr("cannot overwrite `h`"));
  EXPECT_THAT(outcome("input e f32[4] strides=[0]; y = neg(e); output y overwrites=e"),
              HasSubstr("its strides overlay its elements"));
  const Fusion fusion = fusion_of("input x f32[2, 3, 4]; y = neg(x); output y stride_order=[0, 2, 1]");
  EXPECT_THAT(evaluate(strides_of(fusion, fusion.find("y")), SizeValues()), testing::ElementsAre(1, 8, 2));
}

TEST(Rules, MisspellingsGetTheNearestWord) {
  EXPECT_THAT(outcome("y = sigmod(x)"), HasSubstr("did you mean `sigmoid`?"));
  EXPECT_THAT(outcome("y = neg(colum)"), HasSubstr("did you mean `column`?"));
  EXPECT_THAT(outcome("y = sum(x, axse=1)"), HasSubstr("did you mean `axes`?"));
}

TEST(Sizes, ConditionsAreCheckedForEachValue) {
  const Fusion fusion = fusion_of("size N = 8; input x f32[N]; y = reshape(x, shape=[2, N / 2])");
  EXPECT_TRUE(check_sizes(value_of(with_size(fusion, "N", 0))));
  EXPECT_THAT(check_sizes(value_of(with_size(fusion, "N", 7))).error().message, HasSubstr("when N = 7"));
  EXPECT_EQ(with_size(fusion, "N", -1).error().code, "bad-size");
  EXPECT_EQ(with_size(fusion, "K", 1).error().code, "unknown-size");
}

TEST(OpTable, EveryUsageLineParsesAsAnOp) {
  for (const OpSpec& spec : op_table()) {
    EXPECT_EQ(find_op(spec.name), &spec);
    const Result<Fusion> fusion = parse_fusion_text(spec.usage(true));
    if (!fusion) {
      EXPECT_EQ(fusion.error().code, "unknown-tensor") << spec.usage(true);
    }
  }
}

}  // namespace
}  // namespace fusescope
