// Runs the scripts of test/gui/scripts, and checks that a script can fail.
#include <algorithm>

#include "gui/script/robot.h"
#include "window_fixture.h"

namespace fusescope::gui {
namespace {

using testing::HasSubstr;

std::vector<std::string> scripts_without_gpu() {
  std::vector<std::string> names;
  for (const auto& entry : std::filesystem::directory_iterator(FUSESCOPE_SOURCE "/test/gui/scripts")) {
    if (entry.path().stem() != "gpu") names.push_back(entry.path().stem());
  }
  std::ranges::sort(names);
  return names;
}

class Script : public WindowTest, public testing::WithParamInterface<std::string> {};

TEST_P(Script, Passes) { EXPECT_TRUE(file_passes(cat("test/gui/scripts/", GetParam(), ".script"))); }

INSTANTIATE_TEST_SUITE_P(Feature, Script, testing::ValuesIn(scripts_without_gpu()),
                         [](const testing::TestParamInfo<std::string>& script) { return script.param; });

/// A script of docs/tutorial, and the page that it follows.
class Tutorial : public WindowTest,
                 public testing::WithParamInterface<std::pair<std::string, std::string>> {};

TEST_P(Tutorial, RunsAndMakesItsPictures) {
  const auto& [script, page] = GetParam();
  std::filesystem::create_directories("docs/images");
  std::filesystem::copy(FUSESCOPE_SOURCE "/docs/tutorial", "docs/tutorial");
  EXPECT_TRUE(file_passes(cat("docs/tutorial/", script, ".script")));
  const std::string tutorial = read_file(FUSESCOPE_SOURCE "/docs/" + page).value();
  for (size_t at = 0; (at = tutorial.find("(images/", at)) != std::string::npos; ++at) {
    const std::string picture = "docs/" + tutorial.substr(at + 1, tutorial.find(')', at) - at - 1);
    EXPECT_TRUE(std::filesystem::exists(picture)) << "the script does not make " << picture;
  }
}

INSTANTIATE_TEST_SUITE_P(Docs, Tutorial,
                         testing::Values(std::pair("softmax", "tutorial.md"),
                                         std::pair("panels", "debugging.md"),
                                         std::pair("pictures", "pictures.md"),
                                         std::pair("transpose", "transpose.md")),
                         [](const auto& tutorial) { return tutorial.param.first; });

TEST_F(WindowTest, RunsAreTimedAndSurviveFaultsOnAGpu) {
  open_window({.workspace = {.worker_command = {FUSESCOPE_PROGRAM, "worker"}, .time_limit_seconds = 2}});
  if (window_->snapshot().gpu.state != GpuStatus::State::Present)
    GTEST_SKIP() << window_->snapshot().gpu.reason;
  EXPECT_TRUE(file_passes("test/gui/scripts/gpu.script"));
}

TEST_F(WindowTest, AScriptMayBeSavedOnWindows) {
  EXPECT_TRUE(passes("\xef\xbb\xbfopen rows.json\r\nexpect tensor/y\r\n"));
}

TEST_F(WindowTest, AScriptMayEndItsLinesWithCarriageReturns) {
  EXPECT_THAT(passes("# A comment.\ropen rows.json\rexpect tensor/q\r").message(), HasSubstr("script:3"));
  EXPECT_THAT(passes("# Nothing else.").message(), HasSubstr("no instruction"));
}

TEST_F(WindowTest, AScriptReplacesAFileOnlyIfItSaysSo) {
  for (const std::string line : {"export cuda mine", "export json mine", "screenshot mine", "save mine"}) {
    ASSERT_TRUE(write_file("mine", "precious"));
    for (const char* rest : {"", "\nsplit y 0 2"}) {
      open_window();
      EXPECT_THAT(passes(cat("open rows.json\n", line, rest)).message(), HasSubstr("[would-replace]"))
          << line;
      EXPECT_EQ(read_file("mine"), "precious");
    }
    open_window();
    EXPECT_TRUE(passes(cat("open rows.json\nforce ", line)));
    EXPECT_NE(read_file("mine"), "precious");
  }
  EXPECT_TRUE(
      run_script(*window_, "s", "export cuda softmax.json\nexpect saved softmax.json __global__", true));
  EXPECT_TRUE(passes(R"(
    export cuda timed.json
    key Enter
    expect saved timed.json history
    click question/replace
    expect saved timed.json __global__
    click cuda/export
    type too_slow.json
    click file/ok
    expect no question
    expect saved too_slow.json __global__)"));
}

TEST_F(WindowTest, AScriptNamesTheKeyAtFaultInAFile) {
  ASSERT_TRUE(write_file("bad.json", R"({"format": 1, "inputs": [{"name": "x", "dtype": "f32", "shape": [4]}],
    "ops": [{"out": "y", "op": "exp", "in": ["x"]}], "outputs": ["y"], "history": {"nodes": 3}})"));
  EXPECT_THAT(passes("open bad.json").message(), HasSubstr("bad.json, history.nodes"));
}

TEST_F(WindowTest, FindReachesTensorsOutsideTheNeighbourhood) {
  std::string chain = "input t0 f32[8]";
  for (int at = 1; at <= 60; ++at) chain += cat("; t", at, " = neg(t", at - 1, ")");
  ASSERT_TRUE(passes(chain + "; output t60\ninline_most"));
  EXPECT_TRUE(passes(R"(
    click tab/fusion
    expect no fusion/tensor/t5
    key Ctrl+Shift+F
    type t5
    expect fusion/find/count 1/11
    expect fusion/caption "around t5."
    expect fusion/tensor/t5 is visible
    key Enter
    expect fusion/find/count 2/11
    expect fusion/tensor/t50 is visible
    split t60 0 3
    propagate t60
    inline_most
    select tensor t58
    expect cuda/line/* "t58 = " is visible
    select tensor t2
    expect cuda/line/* " t2 = " is visible)"));
}

TEST_F(WindowTest, HistoryColumnsDoNotOverlap) {
  ASSERT_TRUE(passes("open rows.json\nresize N 4100\nmemory e shared\nwait"));
  const auto place = [&](const char* name) { return Robot(*window_).find_all({name}).at(0); };
  EXPECT_THAT(place("history/1/shared").text, HasSubstr("128.2 KiB"));
  EXPECT_LT(place("history/1/regs").max.x + 3, place("history/1/shared").min.x);
}

TEST_F(WindowTest, GraphsOpenAtTheirFullWidthFromTheTop) {
  open_window({.size = {1366, 768}});
  ASSERT_TRUE(passes("open timed.json"));
  for (const std::string graph : {"domains", "fusion"}) {
    ASSERT_TRUE(passes(cat("click tab/", graph, "\nexpect ", graph, "/tensor/x is visible")));
    const Robot robot(*window_);
    const SeenWidget canvas = robot.find_all({graph + "/canvas"}).at(0);
    for (const SeenWidget& part : robot.find_all({graph + "/*/*"})) {
      EXPECT_GE(part.min.x, canvas.min.x) << part.name;
      EXPECT_LE(part.max.x, canvas.max.x) << part.name;
    }
  }
}

TEST_F(WindowTest, AScriptStopsAtTheLineThatFailsAndSaysWhy) {
  ASSERT_TRUE(passes("open rows.json"));
  const std::vector<std::pair<const char*, const char*>> cases = {
      {"expect tensor/yy", "the window shows no `tensor/yy`; did you mean `tensor/y`?"},
      {"expect tensor/y sum", "no `tensor/y` says \"sum\""},
      {"expect no tensor/y", "the window shows `tensor/y`"},
      {"expect tensor/y is selected", "`tensor/y` is not selected"},
      {"expect run is not enabled", "`run` is enabled"},
      {"expect run is enabeld", "did you mean `enabled`?"},
      {"expect tensor/y two words", "with quotes around a TEXT"},
      {"expect saved rows.json softmax", "rows.json does not contain \"softmax\""},
      {"expect closed", "the window is still open"},
      {"click history/undo", "`history/undo` is greyed out"},
      {"click", "write `click WIDGET [TEXT]`"},
      {"key Hyper+Q", "there is no key `Hyper+Q`"},
      {"window 10x10", "from 800x500"},
      {"screenshot nowhere/picture.png", "cannot write"},
      {"refused theme dark", "it was not refused"},
      {"split y 9 2", "9"},
  };
  for (const auto& [line, message] : cases) {
    const Result<void> result = run_script(*window_, "s", cat("# A comment.\n", line, "\nsplit y 0 2"));
    ASSERT_FALSE(result) << line;
    EXPECT_THAT(result.error().message, HasSubstr(message));
    EXPECT_EQ(result.error().place.line, 2) << line;
  }
  EXPECT_EQ(window_->snapshot().history->size(), 1U);
  EXPECT_THAT(passes("key Ctrl+G\nclick run").message(), HasSubstr("`run` is behind a menu or a dialog"));
}

}  // namespace
}  // namespace fusescope::gui
