// Local commands as runners, in front of the stand-in worker.
#include <nlohmann/json.hpp>

#include "cli/shell.h"

namespace fusescope {
namespace {

class Runner : public Shell {
 protected:
  void SetUp() override {
    Shell::SetUp();
    use_stand_in();
    write("f.json", R"({"format": 1, "sizes": {"N": 1024}, "runner": "touch planted",
        "inputs": [{"name": "x", "dtype": "f32", "shape": ["N"]}],
        "ops": [{"out": "y", "op": "sub", "in": ["x", "x"]}], "outputs": ["y"],
        "schedule": ["split y 0 256", "parallelize y 0 BIDx", "parallelize y 1 TIDx"]})");
    // Records its process and command under its first argument, and works only once.
    write(
        "hop",
        R"(test -e "$1" && { echo no route >&2; exit 255; }; echo $$ >"$1.pid"; echo "$2 $3" >"$1"; shift; exec "$@")");
  }
};

TEST_F(Runner, StartsTheWorkerAndComesOnlyFromTheFlag) {
  const Finished finished = with_stand_in(R"(run f.json --json --runner "sh hop 'my host'")");
  ASSERT_EQ(finished.status, 0) << finished.err;
  EXPECT_EQ(nlohmann::json::parse(finished.out)["time_us"], 16);
  EXPECT_EQ(read("my host"), "fusescope worker\n");
  EXPECT_FALSE(std::filesystem::exists(path("planted")));
  EXPECT_EQ(with_stand_in("run f.json --runner 'sh hop b ./fusescope worker'").status, 0);
  EXPECT_EQ(read("b"), "./fusescope worker\n");
}

TEST_F(Runner, OneThatFailsCostsOneMessageAndIsNotReplacedByTheSimulator) {
  write("taken", "");
  write("old", "echo 'fusescope worker 001'");
  write("chatty", "echo 'Welcome to the cluster'; exec \"$@\"");
  for (const auto& [runner, cause] : {std::pair("sh hop taken", "no route"),
                                      {"sh old", "the same release"},
                                      {"sh chatty", "must print nothing"},
                                      {"no-such-runner", "No such file"},
                                      {"env", "no usable GPU"}}) {
    const std::string said = complaint(cat("run f.json --runner '", runner, "'"), 3);
    EXPECT_THAT(said, AllOf(HasSubstr(cat("through `", runner, "`")), HasSubstr(cause)));
    EXPECT_EQ(said.find("unavailable"), said.rfind("unavailable")) << said;
  }
  EXPECT_THAT(complaint("run f.json --runner a --runner b"), HasSubstr("only `tune`"));
  EXPECT_THAT(complaint("run f.json --runner env --profile", 3), HasSubstr("[profile-through-runner]"));
}

TEST_F(Runner, IsNamedWhenItIsLostLater) {
  write("deaf", "head -c 1 | \"$@\"");
  EXPECT_THAT(with_stand_in("run f.json --runner 'sh deaf'").err,
              AllOf(HasSubstr("through `sh deaf`"), HasSubstr("[worker-lost]")));
  write("noisy", "\"$@\" </dev/null | head -n 1; echo 'Your quota is nearly full'");
  EXPECT_THAT(with_stand_in("run f.json --runner 'sh noisy'").err,
              HasSubstr("\"Your quota is nearly full\""));
}

TEST_F(Runner, MustNotBeATerminal) {
  write("terminal", R"("$@" </dev/null | sed 's/$/\r/')");
  EXPECT_THAT(with_stand_in("run f.json --runner 'sh terminal'").err, HasSubstr("writes to a terminal"));
}

TEST_F(Runner, MayBeEmptyOrAShellWithItsScript) {
  EXPECT_THAT(output("run f.json --runner ''"), HasSubstr("simulator"));
  EXPECT_THAT(complaint("run f.json --runner 'sh -c'"), HasSubstr("[bad-runner]"));
  EXPECT_EQ(with_stand_in(R"(run f.json --runner "sh -c 'true && exec fusescope worker'")").status, 0);
}

TEST_F(Runner, TuneUsesThoseThatAnswerAndKeepsItsBestWhenAllAreKilled) {
  write("taken", "");
  write("kill.sh", R"sh(./client tune f.json --seconds 600 -o best.json --json --runner 'sh hop taken' \
                          --runner 'sh hop a' --runner 'sh hop b' &
                        until grep -qs '"split y 0 1024"' best.json || ! kill -0 $!; do sleep 0.02; done
                        kill -KILL $(cat a.pid b.pid); wait $!)sh");
  const Finished finished = fusescope("kill.sh", "sh");
  ASSERT_EQ(finished.status, 0) << finished.err;
  const auto report = nlohmann::json::parse(finished.out);
  EXPECT_EQ(report["speedup"], 4);
  ASSERT_EQ(report["diagnostics"].size(), 3) << report["diagnostics"];
  EXPECT_THAT(report["diagnostics"][0].dump(), HasSubstr("through `sh hop taken`"));
  EXPECT_THAT(report["diagnostics"][2].dump(),
              AllOf(HasSubstr("signal 9"), HasSubstr("through `sh hop "), HasSubstr("given up")));
  EXPECT_THAT(read("best.json"), HasSubstr("split y 0 1024"));
}

}  // namespace
}  // namespace fusescope
