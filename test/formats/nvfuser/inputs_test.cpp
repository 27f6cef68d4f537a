// Sizes, strides, types and outputs.
#include "formats/nvfuser/imported.h"

namespace fusescope {
namespace {

FusionFile with_input(std::string_view passed, std::string_view declared) {
  return imported(
      script_of(passed, cat("x = fd.define_tensor(", declared, ")\nfd.add_output(fd.ops.set(x))")));
}

std::string strides_text(const Fusion& fusion) {
  return join(evaluate(strides_of(fusion, fusion.inputs[0]), fusion.size_values()), " ");
}

TEST(NvfuserInputs, KeepTheirStridesAtOtherSizesToo) {
  const FusionFile gapped = with_input("torch.randn(348, dtype=torch.float16).as_strided((7, 48), (50, 1))",
                                       "shape=[-1, 48], contiguity=[False, True], dtype=DataType.Half");
  EXPECT_EQ(type_of(gapped.fusion, gapped.fusion.inputs[0]), "f16[7, 48]");
  EXPECT_EQ(strides_text(gapped.fusion), "50 1");
  EXPECT_EQ(strides_text(value_of(with_size(gapped.fusion, "i1", 10))), "12 1");
  EXPECT_THAT(notes_of(gapped), IsEmpty());
  EXPECT_EQ(
      strides_text(with_input("torch.randn(4).unsqueeze(0).expand(3, 4)", "[-1, -1], [None, True]").fusion),
      "0 1");
  EXPECT_EQ(strides_text(with_input("torch.randn(7).as_strided((4, 4), (1, 1))", "2").fusion), "1 1");
}

TEST(NvfuserInputs, WithoutDataTheDeclarationGivesTheLayout) {
  EXPECT_EQ(strides_text(with_input("", "shape=[8, 3, 5], contiguity=True, stride_order=[2, 0, 1]").fusion),
            "15 1 3");
  // Contiguity is listed in memory order.
  EXPECT_EQ(strides_text(with_input("", "[4, 3], [None, True], stride_order=[0, 1]").fusion), "1 0");
  EXPECT_EQ(strides_text(with_input("", "sizes=[2, 3], strides=[1, 4]").fusion), "1 4");
  EXPECT_EQ(strides_text(with_input("", "symbolic_sizes=[5, 1], contiguous=[True, False]").fusion), "1 1");
}

TEST(NvfuserInputs, ContradictionsAreTold) {
  EXPECT_THAT(notes_of(with_input("torch.randn(3, 4).t()", "[-1, -1], True")),
              HasSubstr("line 3: axis 1 of input 1 is declared contiguous"));
  EXPECT_THAT(notes_of(with_input("torch.randn(3).double()", "[-1]")),
              HasSubstr("declared as f32, but the script passes f64"));
  EXPECT_THAT(notes_of(with_input("torch.randn(3), 1", "[-1]")),
              HasSubstr("has 1 input, but the script passes 2"));
  EXPECT_EQ(refusal_of(script_of("torch.randn(3)", "x = fd.define_tensor([4])")),
            "line 3: input 1 is declared with the shape [4], but the script passes [3]");
}

TEST(NvfuserInputs, MissingSizesAreFoundFromTheOps) {
  const FusionFile file = imported(script_of("",
                                             "x = fd.define_tensor([-1, -1]); b = fd.define_tensor([-1])\n"
                                             "y = fd.ops.add(x, fd.ops.broadcast_in_dim(b, [7, 48], [1]))\n"
                                             "fd.add_output(y)"));
  EXPECT_EQ(type_of(file.fusion, file.fusion.find("x")), "f32[7, 48]");
  EXPECT_EQ(file.fusion.sizes.size(), 2);
  EXPECT_THAT(notes_of(file), HasSubstr("guesses"));
}

TEST(NvfuserInputs, ExtentsThatMeetAreOneSize) {
  const Fusion fusion =
      imported(script_of("torch.randn(100, 1024)",
                         "x = fd.ops.reshape(fd.from_pytorch(inputs[0]), [100, 32, 32])\n"
                         "low = fd.ops.slice(x, [0, 0, 0], [100, 32, 20]); high = fd.ops.slice(x, [0, 0, "
                         "20], [100, 32, 32])\n"
                         "y = fd.ops.add(x, fd.ops.cat([high, low], -1)); fd.add_output(y)"))
          .fusion;
  const Fusion smaller = value_of(with_size(value_of(with_size(fusion, "i0", 3)), "i1", 24));
  EXPECT_TRUE(check_sizes(smaller));
  EXPECT_EQ(evaluate(product(smaller.tensors[smaller.find("y")].shape), smaller.size_values()), 3 * 24 * 32);
}

TEST(NvfuserInputs, AVectorOfSizesMayBeOneNestedList) {
  const FusionFile file = imported(
      script_of("torch.randn(6), [3, 2]",
                "x = fd.define_tensor([-1])\nfd.add_output(fd.ops.reshape(x, fd.define_vector(2)))"));
  EXPECT_EQ(result_of(file), "f32[3, 2] 1 2 3 4 5 6");
  EXPECT_EQ(file.fusion.inputs.size(), 1);
}

TEST(NvfuserInputs, RangesAreKeptExceptForIndices) {
  const Fusion fusion =
      imported(script_of("torch.rand(4), torch.randint(0, 10, (3,))",
                         "x, i = map(fd.from_pytorch, inputs)\nfd.add_output(fd.ops.index_select(x, i, 0))"))
          .fusion;
  EXPECT_EQ(fusion.tensors[fusion.find("x")].range, std::pair(0.0, 1.0));
  EXPECT_FALSE(fusion.tensors[fusion.find("i")].range);
}

TEST(NvfuserOutputs, AliasesRepeatsAndLayouts) {
  const FusionFile file = imported(script_of(
      "torch.randn(2, 3)",
      "x = fd.from_pytorch(inputs[0]); y = fd.ops.neg(x); z = fd.ops.abs(x); unused = fd.ops.exp(x)\n"
      "fd.add_output(y, x); fd.add_output(y)\n"
      "fd.add_output(z, [0, 1]); fd.add_output(z); fd.add_output(x)"));
  EXPECT_THAT(
      to_text(file.fusion),
      AllOf(HasSubstr("output y overwrites=x\noutput z stride_order=[0, 1]\noutput z_out\noutput x_out\n"),
            Not(HasSubstr("unused"))));
}

TEST(NvfuserOutputs, AnIncompleteFusionEndsInWhatNothingReads) {
  const FusionFile file = imported(
      "def nvfuser_incomplete_fusion(fd : FusionDefinition) -> None :\n"
      "    T0 = fd.define_tensor(shape=[2])\n    T1 = fd.ops.neg(T0)\n");
  EXPECT_EQ(result_of(file), "f32[2] -1 -2");
  EXPECT_THAT(notes_of(file), HasSubstr("no `add_output`"));
}

}  // namespace
}  // namespace fusescope
