// `fusescope test`. The stand-in worker's outputs are zeros, and its time falls with the block's size.
#include "cli/shell.h"

namespace fusescope {
namespace {

using testing::Not;

class UsersCi : public Shell {
 protected:
  void write_zeros(int threads) const {
    write(
        "f.json",
        cat(R"({"format": 1, "sizes": {"N": 1024}, "inputs": [{"name": "x", "dtype": "f32", "shape": ["N"]}],
        "ops": [{"out": "y", "op": "sub", "in": ["x", "x"]}], "outputs": ["y"],
        "schedule": ["split y 0 )",
            threads, R"(", "parallelize y 1 TIDx"]})"));
  }

  /// What it says of a check that failed.
  [[nodiscard]] std::string failure(std::string_view arguments, int status = 1) const {
    const Finished finished = fusescope(arguments);
    EXPECT_EQ(finished.status, status) << arguments << '\n' << finished.err;
    return finished.err;
  }
};

TEST_F(UsersCi, GoldenCudaIsComparedOnceItIsWritten) {
  EXPECT_THAT(output("test ."), Not(HasSubstr("golden")));
  EXPECT_THAT(output("test --update . --arch sm_80"),
              AllOf(HasSubstr("wrote ./f.golden.cu"), HasSubstr("time: skipped")));
  const std::string golden = read("f.golden.cu");
  write("f.golden.cu", "\xef\xbb\xbf" + join(lines_of(golden), "\r\n"));
  EXPECT_THAT(output("test ."), HasSubstr("golden CUDA: the same"));
  change("\"sub\"", "\"add\"");
  EXPECT_THAT(failure("test ."), AllOf(HasSubstr("f.golden.cu:"), HasSubstr(" - "), HasSubstr(" + ")));
  output("test . --update=cuda");
  EXPECT_THAT(read("f.golden.cu"), HasSubstr(", for sm_80\n"));
  EXPECT_THAT(output("test . --update=cuda --arch sm_90a"), HasSubstr("for sm_90a in place of sm_80"));
  output("test .");
  write("f.golden.cu", "");
  EXPECT_THAT(failure("test .", 2), HasSubstr("[bad-golden]"));
  EXPECT_THAT(complaint("test . --update=time"), HasSubstr("`times`"));
}

TEST_F(UsersCi, AFileThatFailsIsNotRecorded) {
  EXPECT_THAT(failure("test . --update --max-registers 4"), HasSubstr("the limit is 4"));
  EXPECT_FALSE(std::filesystem::exists(path("f.golden.cu")));
}

TEST_F(UsersCi, AFilesOwnLimitsOverrideTheFlags) {
  change("\"name\"", R"("limits": {"registers": 200.0, "spill_bytes": 0}, "name")");
  EXPECT_THAT(output("test . --max-registers 4"), HasSubstr("registers: at most"));
  change("\"name\"", R"("limits": {"register": 200}, "name")");
  EXPECT_THAT(failure("test .", 2), HasSubstr("did you mean `registers`"));
  change("\"name\"", R"("limits": {"registers": "many"}, "name")");
  EXPECT_THAT(failure("test .", 2), HasSubstr("limits.registers"));
}

TEST_F(UsersCi, LimitsAreNotSwitchedOffByTheirSpelling) {
  change("\"name\"", R"("Limits": {"Registers": 4}, "name")");
  EXPECT_THAT(failure("test ."), HasSubstr("the limit is 4"));
  change("\"name\"", R"("limit": {"Registers": 4}, "name")");
  EXPECT_THAT(failure("test .", 2), HasSubstr("write `limits`"));
  change("\"name\"", R"("limit": {"quota": 4}, "name")");
  output("test .");
}

TEST_F(UsersCi, WhatWasNotCheckedIsSaidAndReachesTheXml) {
  change("\"schedule\"", "\"steps\"");
  write("gone.golden.cu", "");
  std::filesystem::create_directory_symlink(".", path("linked"));
  const auto says_all =
      AllOf(HasSubstr("did you mean `schedule`"), HasSubstr("gone.golden.cu"), HasSubstr("is not followed"));
  EXPECT_THAT(failure("test . --junit r.xml", 0), says_all);
  EXPECT_THAT(read("r.xml"), AllOf(says_all, HasSubstr("skipped=\"2\"")));
}

TEST_F(UsersCi, EarlierResultsDoNotOutlastARunThatEndsEarly) {
  std::filesystem::create_directory(path("empty"));
  write("kill", "kill -KILL $PPID");
  for (const auto& [arguments, cause] : {std::pair("empty", "nothing-to-test"),
                                         {"f.json --runner false", "through `false`"},
                                         {"f.json --runner 'sh kill'", "did not finish"}}) {
    output("test f.json --junit r.xml");
    std::ignore = fusescope(cat("test --junit r.xml ", arguments));
    EXPECT_THAT(read("r.xml"), AllOf(HasSubstr("errors=\"1\""), HasSubstr(cause)));
  }
}

TEST_F(UsersCi, HelpIsInPlainWords) {
  EXPECT_EQ(output("help"), output("--help"));
  EXPECT_EQ(output("help test"), output("test --help"));
  EXPECT_THAT(output("help test"), AllOf(Not(HasSubstr("{all}")), Not(HasSubstr("PATH TEXT"))));
  EXPECT_THAT(complaint("help tset"), HasSubstr("did you mean `test`"));
}

TEST_F(UsersCi, BankConflictsAreNamed) {
  std::filesystem::copy("samples/transpose.json", path("t.json"));
  const std::string command = "test t.json --size M=64 --size N=64 --max-bank-conflicts 0";
  EXPECT_THAT(output(command), HasSubstr("bank conflicts: 0"));
  EXPECT_THAT(failure(command + " --step 'layout tile 2 3'"), HasSubstr("32-way conflict"));
}

TEST_F(UsersCi, ATimeIsHeldToTheBaselineOfItsCardAndSizes) {
  use_stand_in();
  write_zeros(256);
  EXPECT_THAT(with_stand_in("test . --update=times").out,
              AllOf(HasSubstr("recorded 16.00 us"), HasSubstr("races and bounds: none in the simulator")));
  EXPECT_THAT(with_stand_in("test . --size N=512").out, HasSubstr("no baseline for Stand-in"));
  EXPECT_EQ(with_stand_in("test . --size N=512 --update=times").status, 0);
  write_zeros(240);
  EXPECT_THAT(with_stand_in("test .").out, HasSubstr("17.07 us against 16.00 us"));
  const Finished slower = with_stand_in("test . --slack 5");
  EXPECT_EQ(slower.status, 1);
  EXPECT_THAT(slower.err, HasSubstr("more than 5% slower"));
  EXPECT_THAT(output("test . --slack 5"), HasSubstr("time: skipped"));
  write("f.times", R"({"baselines": [{"card": "Other", "sizes": {}, "time_us": 1, "by": "me"}]} // Mine.)");
  EXPECT_EQ(with_stand_in("test . --update=times").status, 0);
  EXPECT_THAT(read("f.times"),
              AllOf(HasSubstr("Stand-in"), HasSubstr(R"("by": "me")"), HasSubstr("// Mine.")));
  write("f.times", R"({"baselines": [{"card": "Stand-in"}]})");
  EXPECT_THAT(failure("test .", 2), AllOf(HasSubstr("f.times"), HasSubstr("sizes")));
  write("f.times", R"({"baselines": [{"card": "Stand-in", "sizes": {"N": 1e308}, "time_us": 1}]})");
  EXPECT_THAT(failure("test .", 2), HasSubstr("is no value for the size `N`"));
}

}  // namespace
}  // namespace fusescope
