#include <gmock/gmock.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "fuzz/case.h"
#include "fuzz/child.h"
#include "support/fusions.h"

namespace fusescope::fuzz {
namespace {

TEST(Fuzzer, ShrinksToWhatTheFailureNeeds) {
  const Case large = {
      .file = {.fusion = fusion_of(
                   "size M = 100; size N = 33; input x bf16[M, N] strides=[1, M]; input w f32[N];"
                   "a = add(x, w); b = exp(a); c = sum(b, axes=[1]); d = neg(w); output c; output d"),
               .schedule = {"split c 0 4", "split b 1 8", "inline_most", "parallelize d 0 TIDx"}},
      .variant = Variant::General};
  const Case small = shrink(large, [](const Case& tried) {
    const Fusion& fusion = tried.file.fusion;
    return std::ranges::contains(fusion.ops, OpKind::Exp, &Op::kind) && fusion.size_values()["N"] >= 9 &&
           std::ranges::contains(tried.file.schedule, "split b 1 8");
  });
  EXPECT_EQ(to_text(small.file.fusion),
            "size M = 1\nsize N = 9\ninput a f32[M, N]\nb = exp(a)  # f32[M, N]\noutput b\n");
  EXPECT_THAT(small.file.schedule, testing::ElementsAre("split b 1 8"));
  EXPECT_EQ(small.variant, Variant::Plain);
}

TEST(Fuzzer, ASeedGivesOneCase) {
  Tally tally;
  const auto text = [&](uint64_t seed) { return to_json(random_case(seed, default_target(), tally).file); };
  EXPECT_EQ(text(5), text(5));
  EXPECT_NE(text(5), text(6));
}

TEST(Fuzzer, SurvivesACrashAndAHang) {
  const auto crash = [](const Child::Send& send) {
    send("so far");
    std::raise(SIGSEGV);
  };
  const Child::Ending crashed = Child(crash, 10).wait();
  EXPECT_THAT(crashed.messages, testing::ElementsAre("so far"));
  EXPECT_EQ(crashed.death, "Segmentation fault");
  EXPECT_EQ(Child([](const Child::Send&) { pause(); }, 1).wait().death, Child::no_end);
}

}  // namespace
}  // namespace fusescope::fuzz
