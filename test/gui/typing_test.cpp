#include "window_fixture.h"

namespace fusescope::gui {
namespace {

TEST_F(WindowTest, NoKeyIsLostWhenManyArriveInOneFrame) {
  ASSERT_TRUE(passes("open rows.json\nclick tab/ops"));
  ImGuiIO& io = ImGui::GetIO();
  const auto press = [&](ImGuiKey key) {
    io.AddKeyEvent(key, true);
    io.AddKeyEvent(key, false);
  };
  io.AddKeyEvent(ImGuiMod_Ctrl, true);
  press(ImGuiKey_K);
  io.AddKeyEvent(ImGuiMod_Ctrl, false);
  for (const char* line : {"split y 1 4", "split y 0 2", "reorder y 1 0 2 3"}) {
    io.AddInputCharactersUTF8(line);
    press(ImGuiKey_Enter);
  }
  window_->settle();
  EXPECT_TRUE(
      passes("expect history/1 \"split y 1 4\"\nexpect history/2 \"split y 0 2\"\nexpect history/3 reorder"));
}

TEST_F(WindowTest, AChineseNameTakesAFontFromTheSystem) {
  // NOLINTNEXTLINE(bugprone-command-processor): it asks fontconfig apart from the code under test.
  if (std::system("fc-list :charset=6743 | grep -q .") != 0)
    GTEST_SKIP() << "the system has no font for Chinese";
  open_window();
  const auto has_letter = [] { return ImGui::GetIO().Fonts->Fonts[0]->IsGlyphInFont(u'权'); };
  EXPECT_FALSE(has_letter());
  ASSERT_TRUE(passes("input 权重 f32[8]\nexpect tensor/权重"));
  EXPECT_TRUE(has_letter());
}

}  // namespace
}  // namespace fusescope::gui
