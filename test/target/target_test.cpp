#include "target/target.h"

#include <gtest/gtest.h>

namespace fusescope {
namespace {

TEST(Target, AMisspeltNameSuggestsTheNearest) {
  EXPECT_EQ(find_target("sm_80")->card, "A100");
  EXPECT_EQ(find_target("sm80").error().message, "unknown architecture `sm80`; did you mean `sm_80`?");
}

TEST(Target, TheScarcestResourceSetsTheResidentBlocks) {
  const Target& h100 = default_target();
  EXPECT_EQ(blocks_per_multiprocessor(h100, 32, 16, 0), 32);          // Blocks.
  EXPECT_EQ(blocks_per_multiprocessor(h100, 256, 32, 0), 8);          // Threads.
  EXPECT_EQ(blocks_per_multiprocessor(h100, 256, 33, 0), 6);          // Registers, in units of 8.
  EXPECT_EQ(blocks_per_multiprocessor(h100, 256, 32, 57 * 1024), 3);  // Shared, with 1 KB reserved.
  EXPECT_EQ(blocks_per_multiprocessor(h100, 1024, 65, 0), 0);
  EXPECT_EQ(blocks_per_multiprocessor(h100, 2048, 16, 0), 0);
}

}  // namespace
}  // namespace fusescope
