#include "gui/platform/first_size.h"

#include <gtest/gtest.h>

namespace fusescope::gui {
namespace {

TEST(FirstSize, FitsAScaledScreen) {
  EXPECT_EQ(most_of_screen({3840, 2160}, 1).width, 3360);
  EXPECT_EQ(most_of_screen({3840, 2160}, 2).width, 1680);
  EXPECT_EQ(most_of_screen({3840, 2160}, 2).height, 945);
  EXPECT_EQ(most_of_screen({2560, 1440}, 2).height, 720);
}

}  // namespace
}  // namespace fusescope::gui
