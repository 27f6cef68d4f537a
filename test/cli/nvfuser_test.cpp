#include "cli/shell.h"

namespace fusescope {
namespace {

using Scripts = Shell;

TEST_F(Scripts, AreImportedOrTakenDirectly) {
  write("repro.py", value_of(read_file("samples/rms_norm_repro.txt")));
  EXPECT_EQ(output("import repro.py -o r.json"), "");
  EXPECT_EQ(output("show r.json fusion"), output("show repro.py fusion"));
  EXPECT_THAT(output("run repro.py --auto --size i0=3 --json"), HasSubstr("\"ok\": true"));
  EXPECT_EQ(output("import repro.py --list"), "1\tlines 6-25\tnvfuser_fusion_id0\n");
  EXPECT_THAT(complaint("import repro.py -o ./repro.py"), HasSubstr("would replace the input"));
}

TEST_F(Scripts, AnExportImportsAsTheSameFile) {
  output("export f.json --as nvfuser -o f.py");
  EXPECT_EQ(output("import f.py"), output("export f.json --as json"));
}

TEST_F(Scripts, AMistakeNamesItsFileAndLine) {
  write("bad.py", "def f(fd):\n  x = fd.define_tensor([2])\n  fd.add_output(fd.ops.permute(x, [1, 0]))\n");
  EXPECT_THAT(complaint("run bad.py"), HasSubstr("bad.py:3"));
  EXPECT_THAT(complaint("run f.json --definition 2"), HasSubstr("are for nvFuser scripts"));
}

}  // namespace
}  // namespace fusescope
