#include <gmock/gmock.h>

#include "support/fusions.h"

namespace fusescope {
namespace {

constexpr std::string_view printed_fusion = R"(fusion "two words"
size N = 8
input "a; b" bf16[4, N] strides=[1, 4] range=[0, 0.5]
input scale f64 = 0.5
var, m = var_mean("a; b", axes=[-1], keepdim=true)  # bf16[4, 1], bf16[4, 1]
y = clamp("a; b", -inf, m)                          # bf16[4, N]
output y overwrites="a; b"
output var stride_order=[0, 1]
)";

TEST(Text, PrintsWhatItRead) { EXPECT_EQ(to_text(fusion_of(printed_fusion)), printed_fusion); }

TEST(Text, SyntaxErrorsHaveALineAndAColumn) {
  const Diagnostic error = parse_fusion_text("input x f32[4]\ny = neg(x").error();
  EXPECT_EQ(error.message, "expected `,` or `)`, but the line ends");
  EXPECT_EQ(error.place.line, 2);
  EXPECT_EQ(error.place.column, 10);
}

TEST(Edit, ReplacingAnInputRetypesItsReaders) {
  const Fusion edited = value_of(edit_fusion(fusion_of("input x f32[4]; y = neg(x)"), "input x f16[2, 3]"));
  EXPECT_EQ(edited.tensors[edited.find("y")].dtype, DType::F16);
}

TEST(Edit, AnOpMayReadOneThatWasDeclaredLater) {
  const Fusion edited =
      value_of(edit_fusion(fusion_of("input x f32[4]; a = neg(x); b = exp(x)"), "a = neg(b)"));
  EXPECT_LT(edited.find("b"), edited.find("a"));
  EXPECT_EQ(edit_fusion(edited, "b = exp(a)").error().code, "cycle");
}

TEST(Edit, RemovesAndRenames) {
  const Fusion fusion = fusion_of("input x f32[4]; a = neg(x); b = exp(a); output b");
  EXPECT_EQ(edit_fusion(fusion, "remove a").error().message, "`b` reads `a`; remove or change it first");
  EXPECT_EQ(to_text(value_of(edit_fusion(fusion, "remove b; rename x v"))),
            "input v f32[4]\na = neg(v)  # f32[4]\n");
}

TEST(Completion, OffersOpsOperandsAndAttributes) {
  const Fusion fusion = fusion_of("input keys f32[4]");
  EXPECT_THAT(complete_fusion_line(fusion, "y = sq"), testing::ElementsAre("sqrt", "squeeze", "square"));
  EXPECT_THAT(complete_fusion_line(fusion, "y = sum(ke"), testing::ElementsAre("keepdim=", "keys"));
  EXPECT_TRUE(is_fusion_line("y = sum(keys)"));
  EXPECT_FALSE(is_fusion_line("split \"a=b\" 0 4"));
}

}  // namespace
}  // namespace fusescope
