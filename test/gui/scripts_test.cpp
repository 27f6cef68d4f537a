// Runs the scripts of test/gui/scripts, and checks that a script can fail.
#include <algorithm>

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
                                         std::pair("transpose", "transpose.md")),
                         [](const auto& tutorial) { return tutorial.param.first; });

TEST_F(WindowTest, RunsAreTimedAndSurviveFaultsOnAGpu) {
  open_window({.workspace = {.worker_command = {FUSESCOPE_PROGRAM, "worker"}, .time_limit_seconds = 2}});
  if (window_->snapshot().gpu.state != GpuStatus::State::Present)
    GTEST_SKIP() << window_->snapshot().gpu.reason;
  EXPECT_TRUE(file_passes("test/gui/scripts/gpu.script"));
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
