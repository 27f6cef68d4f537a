// What outlasts a window, and what happens to a file behind its back.
#include <algorithm>

#include "window_fixture.h"

namespace fusescope::gui {
namespace {

TEST_F(WindowTest, RemembersLayoutThemeRecentFilesAndConsoleLines) {
  open_window(with_config());
  ASSERT_TRUE(passes(R"(
    open rows.json
    theme light
    select tensor s
    click tab/sass
    drag divider/column/1 160 0
    expect divider/column/1 0.39)"));
  open_window(with_config());
  EXPECT_EQ(window_->snapshot().settings->theme, Theme::Light);
  EXPECT_TRUE(passes(R"(
    expect tab/sass is selected
    expect divider/column/1 0.39
    key Up
    expect console/input "select tensor s"
    click bar/file
    click menu/recent
    click menu/recent/1 rows.json
    expect tensor/y)"));
}

TEST(Layout, KeepsItsDefaultsWhereTheSavedTextIsDamaged) {
  for (const char* damaged : {"", "nan nan nan x -1 nan", "nonsense"}) {
    EXPECT_EQ(to_string(parse_layout(damaged)), to_string(Layout{})) << damaged;
  }
  const Layout extreme = parse_layout("inf 1e30 9 9 9 9");
  EXPECT_LT(extreme.columns[0], extreme.columns[1]);
  EXPECT_LT(extreme.columns[1], 1);
  EXPECT_LT(extreme.rows[0], 1);
}

TEST_F(WindowTest, OffersUnsavedWorkToTheNextWindow) {
  open_window(with_config());
  ASSERT_TRUE(passes("open rows.json\nsplit y 1 4"));
  open_window(with_config());
  EXPECT_TRUE(passes(R"(
    expect question "Unsaved work was found"
    click question/recover
    expect history/current "split y 1 4"
    expect title is changed)"));
}

TEST_F(WindowTest, OffersToReloadAFileThatChangedOnDisk) {
  ASSERT_TRUE(passes("open rows.json\nexpect no question"));
  std::string changed = read_file("rows.json").value();
  changed.replace(changed.find("\"exp\""), 5, "\"sigmoid\"");
  ASSERT_TRUE(write_file("rows.json", changed));
  EXPECT_TRUE(passes(R"(
    wait
    expect question "changed by something else"
    click question/reload
    expect tensor/e sigmoid)"));
}

TEST_F(WindowTest, DrawsTwiceAsLargeAtScaleTwo) {
  const auto chip_height = [&](float scale) {
    open_window({.size = {2560, 1440}, .scale = scale});
    EXPECT_TRUE(passes("open rows.json"));
    const std::vector<SeenWidget>& widgets = window_->probe().widgets();
    const auto chip = std::ranges::find(widgets, "axis/y/0", &SeenWidget::name);
    return chip == widgets.end() ? 0 : chip->max.y - chip->min.y;
  };
  const float plain = chip_height(1);
  EXPECT_GT(plain, 10);
  EXPECT_NEAR(chip_height(2), 2 * plain, 1);
}

}  // namespace
}  // namespace fusescope::gui
