#include "target/target.h"

#include <gtest/gtest.h>

namespace fusescope {
namespace {

TEST(Target, AMisspeltNameSuggestsTheNearest) {
  EXPECT_EQ(find_target("sm_80")->card, "A100");
  EXPECT_EQ(find_target("sm80").error().message, "unknown architecture `sm80`; did you mean `sm_80`?");
}

TEST(Target, SuffixesAreThoseThatNvrtcTakes) {
  for (const char* name : {"sm_100a", "sm_103f", "sm_121a"}) EXPECT_EQ(find_target(name)->name, name);
  for (const char* name : {"sm_89a", "sm_90f", "sm_70", "sm_080", "sm_", "a", "sm_800"})
    EXPECT_EQ(find_target(name).error().code, "unknown-architecture") << name;
}

TEST(Target, FiguresDescribeACard) {
  const Target card = *find_target("sm_130,multiprocessors=20,shared=65536,threads=2048,cluster=2");
  EXPECT_EQ(std::tuple(card.name, card.unlisted_capability, card.multiprocessors, card.max_cluster_blocks),
            std::tuple("sm_121", 130, 20, 2));
  EXPECT_EQ(blocks_per_multiprocessor(card, 1024, 16, 0), 2);
  EXPECT_EQ(blocks_per_multiprocessor(card, 32, 16, 65536), 1);
  EXPECT_EQ(blocks_per_multiprocessor(card, 32, 16, 65537), 0);
  EXPECT_FALSE(card.runs(*find_target("sm_121a")));
  for (const char* text : {"sm_80,multiprocessors=0", "sm_80,cluster=2", "sm_80,shared", "sm_80,cores=4"})
    EXPECT_EQ(find_target(text).error().code, "bad-argument") << text;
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
