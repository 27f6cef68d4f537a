// Bad input exits 2 with the place, the cause and the nearest right spelling.
#include "cli/shell.h"
#include "tensor/npy.h"

namespace fusescope {
namespace {

using BadInput = Shell;

TEST_F(BadInput, BrokenJson) {
  change(R"("center_rows",)", R"("center_rows")");
  EXPECT_THAT(complaint("run f.json"), testing::StartsWith("f.json:4:"));
}

TEST_F(BadInput, AnUnknownOp) {
  change(R"("mean")", R"("maen")");
  EXPECT_THAT(complaint("run f.json"), AllOf(HasSubstr("f.json:7:"), HasSubstr("did you mean `mean`")));
}

TEST_F(BadInput, ShapesThatDoNotFit) {
  change(R"("keepdim": true)", R"("keepdim": false)");
  EXPECT_THAT(complaint("run f.json"),
              AllOf(HasSubstr("f.json:8:"), HasSubstr("`m` f32[M]"), HasSubstr("[M, N]")));
}

TEST_F(BadInput, AnOpsAxisOutOfRange) {
  change("[1]", "[2]");
  EXPECT_THAT(complaint("run f.json"), AllOf(HasSubstr("f.json:7:"), HasSubstr("axis 2")));
}

TEST_F(BadInput, AStepsAxisOutOfRange) {
  change("y 1 TIDx", "y 5 TIDx");
  EXPECT_THAT(
      complaint("show f.json loops"),
      AllOf(HasSubstr("f.json:11:"), HasSubstr("step 2 (parallelize y 5 TIDx)"), HasSubstr("axis 5")));
}

TEST_F(BadInput, AFactorOfZero) {
  change("parallelize y 0 BIDx", "split y 0 0");
  EXPECT_THAT(complaint("run f.json"),
              AllOf(HasSubstr("step 1 (split y 0 0)"), HasSubstr("at least 1, not 0")));
}

TEST_F(BadInput, MisspeltWords) {
  for (const auto& [arguments, meant] : {std::pair("shw f.json cuda", "show"),
                                         {"show f.json cdua", "cuda"},
                                         {"graph f.json domain -o g.svg", "domains"},
                                         {"export f.json --as jsn", "json"},
                                         {"run f.json --device refrence", "reference"},
                                         {"run f.json --jsn", "--json"},
                                         {"run f.json --arch sm90a", "sm_90a"},
                                         {"run f.json --size n=3", "N"},
                                         {"run f.json --step 'splt y 0 2'", "split"},
                                         {"run f.json --step 'parallelize y 0 unrol'", "unroll"}}) {
    EXPECT_THAT(complaint(arguments), HasSubstr(cat("did you mean `", meant, "`")));
  }
}

TEST_F(BadInput, Flags) {
  EXPECT_THAT(complaint("run"), HasSubstr("FILE"));
  EXPECT_THAT(complaint("run f.json --size N"), HasSubstr("`--size N=64`"));
  EXPECT_THAT(complaint("run f.json --size N=1e3"), HasSubstr("not an integer"));
  EXPECT_THAT(complaint("run f.json --size N=-1"), HasSubstr("--size N=-1"));
  EXPECT_THAT(complaint("run f.json --time-limit 0"), HasSubstr("--time-limit"));
  EXPECT_THAT(complaint("graph f.json fusion -o g.bmp"), HasSubstr(".svg"));
}

TEST_F(BadInput, Files) {
  EXPECT_THAT(complaint("run missing.json"), HasSubstr("missing.json"));
  EXPECT_THAT(complaint("export f.json --as json -o no/folder.json"), HasSubstr("no/folder.json"));
  EXPECT_THAT(complaint("show f.json cuda >/dev/full"), HasSubstr("standard output"));
  std::filesystem::create_directory(path("empty"));
  EXPECT_THAT(complaint("test empty"), HasSubstr("no .json file"));
}

TEST_F(BadInput, Arrays) {
  write("x.npy", to_npy(HostTensor::zeros(DType::F32, {4, 63})));
  EXPECT_THAT(complaint("run f.json --input x=x.npy"), AllOf(HasSubstr("63"), HasSubstr("64")));
  EXPECT_THAT(complaint("run f.json --input X=x.npy"), HasSubstr("did you mean `x`"));
  EXPECT_THAT(complaint("run f.json --input x=f.json"), HasSubstr("f.json"));
}

}  // namespace
}  // namespace fusescope
