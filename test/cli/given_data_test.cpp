// `--input` of another type than the fusion declares.
#include "cli/shell.h"
#include "tensor/npy.h"

namespace fusescope {
namespace {

using GivenData = Shell;

TEST_F(GivenData, MayRoundIntoAnFp8ButNotSaturate) {
  const auto status = [&](const char* type, double value) {
    write("f.json", cat(R"({"format": 1, "inputs": [{"name": "x", "dtype": ")", type, R"(", "shape": [1]}],
        "ops": [{"out": "y", "op": "set", "in": ["x"]}], "outputs": ["y"]})"));
    HostTensor data = HostTensor::zeros(DType::F64, {1});
    data.set(0, value);
    EXPECT_TRUE(save_npy(path("x.npy"), data));
    const Finished finished = fusescope("run f.json --device reference --input x=x.npy");
    EXPECT_EQ(finished.err.contains("cannot hold"), finished.status != 0) << finished.err;
    return finished.status;
  };
  EXPECT_EQ(status("f8e4m3", 464), 0);
  EXPECT_EQ(status("f8e4m3", -465), 2);
  EXPECT_EQ(status("f8e4m3", 1e300), 2);
  EXPECT_EQ(status("f8e5m2", 61000), 0);
  EXPECT_EQ(status("f8e5m2", 1e5), 2);
}

}  // namespace
}  // namespace fusescope
