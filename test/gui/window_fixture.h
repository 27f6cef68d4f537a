// A headless window in a folder of its own, which starts with a copy of test/gui/files.
#pragma once
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstdlib>
#include <filesystem>

#include "base/files.h"
#include "gui/script/script.h"
#include "gui/window.h"

namespace fusescope::gui {

class WindowTest : public testing::Test {
 protected:
  void SetUp() override {
    std::string folder = testing::TempDir() + "fusescope-gui-XXXXXX";
    ASSERT_NE(mkdtemp(folder.data()), nullptr);
    folder_ = folder;
    std::filesystem::copy(FUSESCOPE_SOURCE "/test/gui/files", folder_);
    for (const char* name : {"softmax", "timed", "matmul"})
      std::filesystem::copy(cat(FUSESCOPE_SOURCE "/docs/tutorial/", name, ".json"), folder_);
    std::filesystem::current_path(folder_);
  }

  void TearDown() override {
    window_.reset();
    std::filesystem::current_path(FUSESCOPE_SOURCE);
    std::filesystem::remove_all(folder_);
  }

  /// Ends the window that was open, without asking about its work.
  void open_window(WindowOptions options = {}) {
    window_.reset();
    options.headless = true;
    window_ = Window::open(std::move(options)).value();
    window_->probe().enable();
    window_->settle();
  }

  [[nodiscard]] WindowOptions with_config() const {
    return {.workspace = {.config_folder = (folder_ / "config").string()}};
  }

  testing::AssertionResult passes(std::string_view script, const std::string& name = "script") {
    if (!window_) open_window();
    const Result<void> result = run_script(*window_, name, script);
    return result ? testing::AssertionSuccess() : testing::AssertionFailure() << to_string(result.error());
  }

  testing::AssertionResult file_passes(const std::string& path) {
    return passes(read_file(FUSESCOPE_SOURCE "/" + path).value(), path);
  }

  std::filesystem::path folder_;
  std::unique_ptr<Window> window_;
};

}  // namespace fusescope::gui
