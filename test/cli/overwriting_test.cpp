// An output that names an input.
#include "cli/shell.h"

namespace fusescope {
namespace {

using Overwriting = Shell;

TEST_F(Overwriting, AnInputIsRefusedUnderAnyName) {
  for (const char* link : {"f.svg", "f.cu"}) std::filesystem::create_symlink("f.json", path(link));
  write("g.json", center_rows);
  for (const char* line :
       {"test --junit f.json g.json", "test . --junit f.json", "export f.json --as cuda -o f.cu",
        "export g.json --as cuda -o f.json", "export f.json --as torch -o ./f.json",
        "export f.json --as nvfuser -o f.json", "graph f.json fusion -o f.svg",
        "numerics f.json --heat y -o f.svg", "reduce f.json -o f.json"}) {
    EXPECT_THAT(complaint(line), HasSubstr("would replace")) << line;
    ASSERT_EQ(read("f.json"), center_rows) << line;
  }
  output("export f.json --as nvfuser -o f.py");
  for (const char* line : {"export f.py --as json -o f.py", "tune f.py -o f.py"})
    EXPECT_THAT(complaint(line), HasSubstr("would replace")) << line;
}

TEST_F(Overwriting, SavedTensorsLeaveGivenOnesAlone) {
  output("run f.json --save out");
  for (const char* command : {"run", "numerics"})
    EXPECT_THAT(fusescope(cat(command, " f.json --input x=out/y.npy --save out")).err,
                HasSubstr("would replace"));
  output("run f.json --input x=out/y.npy --save other");
}

TEST_F(Overwriting, AFusionFileKeepsTheStepsThatAreReplaced) {
  output("export f.json --as json --step 'specialize N' -o f.json");
  EXPECT_THAT(read("f.json"), testing::Not(HasSubstr("history")));
  change("\"name\"", R"(/* why */ "notes": {"0": "at first", "2": "my own"}, "name")");
  EXPECT_THAT(fusescope("export f.json --as json --auto -o f.json").err, HasSubstr("[comments-dropped]"));
  EXPECT_THAT(read("f.json"),
              AllOf(HasSubstr(R"({"id":2,"parent":1,"step":"parallelize y 1 TIDx","note":"my own"})"),
                    HasSubstr("at first")));
  const std::string once = read("f.json");
  EXPECT_EQ(fusescope("export f.json --as json --auto -o f.json").err, "");
  EXPECT_EQ(read("f.json").size(), once.size());
  change("\"name\"", R"("history": 3, "name")");
  EXPECT_THAT(complaint("export f.json --as json --auto -o f.json"), HasSubstr("would be lost"));
}

}  // namespace
}  // namespace fusescope
