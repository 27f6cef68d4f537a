// The program as a user starts it, with no display and with one.
#include <sys/wait.h>

#include <thread>

#include "base/process.h"
#include "window_fixture.h"

namespace fusescope::gui {
namespace {

struct Ending {
  int status = 0;
  std::string errors;
};

Ending run_fusescope(std::string_view environment, std::string_view arguments) {
  const std::string line = cat("env -u DISPLAY -u WAYLAND_DISPLAY -u XDG_RUNTIME_DIR ", environment,
                               " '" FUSESCOPE_PROGRAM "' ", arguments, " 2>errors");
  const int status =
      std::system(line.c_str());  // NOLINT(bugprone-command-processor): the shell is the user here.
  return {WEXITSTATUS(status), read_file("errors").value()};
}

/// Width and height, from a PNG's header.
std::pair<int, int> picture_size(const std::string& path) {
  const std::string bytes = read_file(path).value_or("");
  if (!bytes.starts_with("\x89PNG")) return {};
  const auto at = [&](size_t i) {
    return static_cast<unsigned char>(bytes[i]) * 256 + static_cast<unsigned char>(bytes[i + 1]);
  };
  return {at(18), at(22)};
}

TEST_F(WindowTest, WithNoDisplayItExitsWithThreeAndNamesTheWayOut) {
  const Ending ending = run_fusescope("", "rows.json");
  EXPECT_EQ(ending.status, 3);
  EXPECT_THAT(ending.errors,
              testing::AllOf(testing::HasSubstr("no display"), testing::HasSubstr("--headless")));
}

TEST_F(WindowTest, ARecordingOpensOnItsHottestKernelAndReachesThePythonLine) {
  ASSERT_TRUE(write_file("model.py", "import torch\r\n  y = x.exp()\r\n  y = x.sin()\r\n"));
  for (const auto& [op, line] : {std::pair("exp", 2), std::pair("sin", 3)}) {
    ASSERT_TRUE(write_file(
        cat(op, ".json"),
        cat(R"({"format": 1, "inputs": [{"name": "x", "dtype": "f32", "shape": [8]}], "outputs": ["y"],
                               "ops": [{"out": "y", "op": ")",
            op, R"(", "in": ["x"]}],
                               "origins": {"y": {"module": "act", "source": "model.py:)",
            line, R"("}}})")));
  }
  ASSERT_TRUE(write_file("recording.json", R"({"format": 1, "card": "H100", "arch": "", "fusions": [
      {"file": "exp.json", "calls": 1, "times_us": [5], "schedule": []},
      {"file": "sin.json", "calls": 4, "times_us": [5], "schedule": []}]})"));
  ASSERT_TRUE(write_file("model.script", R"x(wait
expect model/figures "20 µs to win: 4 calls of 5.0 µs"
expect model/python "y = x.sin()"
click model/next
wait
expect model/origin "act at model.py:2"
expect model/python "y = x.exp()"
)x"));
  const Ending ending = run_fusescope("", ". --headless --script model.script");
  EXPECT_EQ(ending.status, 0) << ending.errors;
}

TEST_F(WindowTest, AScreenshotDoesNotReplaceAnInput) {
  const std::string fusion = read_file("rows.json").value();
  ASSERT_TRUE(write_file("shot.script", "screenshot rows.json"));
  for (const char* flags : {"--screenshot ./rows.json", "--script shot.script --screenshot shot.script",
                            "--script shot.script"}) {
    EXPECT_THAT(run_fusescope("", cat("rows.json --headless ", flags)).errors,
                testing::HasSubstr("another name"));
    EXPECT_EQ(read_file("rows.json").value(), fusion);
  }
}

TEST_F(WindowTest, TakesAScreenshotWithNoDisplay) {
  ASSERT_TRUE(write_file("check.script",
                         "expect size/N 33\nexpect history/current \"split y 1 4\"\nexpect arch sm_80"));
  const Ending ending = run_fusescope("",
                                      "rows.json --headless --size N=33 --step 'split y 1 4' --arch sm_80 "
                                      "--window 1000x700 --script check.script --screenshot window.png");
  EXPECT_EQ(ending.status, 0) << ending.errors;
  EXPECT_EQ(picture_size("window.png"), std::pair(1000, 700));
}

TEST_F(WindowTest, ExitStatusTellsBadInputFromAFailedExpectation) {
  ASSERT_TRUE(write_file("refused.script", "\nsplit y 1 0"));
  ASSERT_TRUE(write_file("unmet.script", "expect tensor/q"));
  ASSERT_TRUE(write_file("broken.json", "{\"format\": 1,"));
  const std::vector<std::tuple<const char*, int, const char*>> cases = {
      {"rows.json --script refused.script", 2, "refused.script:2"},
      {"rows.json --script unmet.script", 1, "unmet.script:1"},
      {"rows.json --script missing.script", 2, "missing.script"},
      {"broken.json", 2, "broken.json"},
      {"rows.json --screenshoot a.png", 2, "did you mean `--screenshot`?"},
      {"--config= rows.json other.json", 2, "`other.json` is a second"},
      {"rows.json --scale 0", 2, "0.5 to 4"},
  };
  for (const auto& [arguments, status, message] : cases) {
    const Ending ending = run_fusescope("", cat("--headless ", arguments));
    EXPECT_EQ(ending.status, status) << arguments;
    EXPECT_THAT(ending.errors, testing::HasSubstr(message));
  }
}

class XvfbTest : public WindowTest {
 protected:
  void SetUp() override {
    WindowTest::SetUp();
    // It picks a free display, and writes its number once it is ready.
    auto started =
        Process::start({"Xvfb", "-displayfd", "1", "-screen", "0", "1280x800x24", "-nolisten", "tcp"});
    if (!started) GTEST_SKIP() << started.error().message;
    server_ = std::move(*started);
    while (!display_.ends_with('\n')) {
      std::byte letter{};
      std::span<std::byte> missing(&letter, 1);
      ASSERT_EQ(server_->read(missing, {}), Transfer::Done) << join(server_->complaints(), "\n");
      display_ += static_cast<char>(letter);
    }
    display_.pop_back();
  }

  std::unique_ptr<Process> server_;
  std::string display_ = "DISPLAY=:";
};

TEST_F(XvfbTest, ARealWindowDrawsTakesClicksAndRests) {
  ASSERT_TRUE(write_file("real.script", R"(
    right_click axis/y/1
    click "step/split y 1 4"
    expect axis/y/2 "N.i 4"
    expect idle
    screenshot real.png
    close
    click question/discard
    expect closed)"));
  const Ending ending = run_fusescope(display_, "rows.json --window 1200x700 --script real.script");
  EXPECT_EQ(ending.status, 0) << ending.errors;
  EXPECT_EQ(picture_size("real.png"), std::pair(1200, 700));
  EXPECT_GT(std::filesystem::file_size("real.png"), 30'000U) << "a blank picture compresses to far less";
}

TEST_F(XvfbTest, UnsavedWorkSurvivesAKill) {
  auto program =
      Process::start({"env", "-u", "WAYLAND_DISPLAY", "-u", "XDG_RUNTIME_DIR", display_, FUSESCOPE_PROGRAM,
                      "rows.json", "--step", "split y 1 4", "--config", "config"});
  ASSERT_TRUE(program);
  const auto is_kept = [] {
    std::error_code error;
    for (const auto& entry : std::filesystem::recursive_directory_iterator("config/unsaved", error)) {
      if (entry.path().extension() == ".json" && read_file(entry.path()).value_or("").contains("split y 1 4"))
        return true;
    }
    return false;
  };
  for (int tries = 0; tries < 1200 && !is_kept(); ++tries)
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
  EXPECT_THAT((*program)->finish(0), testing::Not(testing::IsEmpty())) << "it ended by itself";

  open_window(with_config());
  EXPECT_TRUE(passes("click question/recover\nexpect history/current \"split y 1 4\""));
}

}  // namespace
}  // namespace fusescope::gui
