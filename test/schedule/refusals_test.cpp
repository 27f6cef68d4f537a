#include "schedule/scheduling.h"

namespace fusescope {
namespace {

struct RefusedStep {
  std::string_view fusion;
  Steps steps;  ///< The last is refused.
  std::string code;
  std::string message;
  std::string fix;
};

std::vector<RefusedStep> refused_steps() {
  const std::string_view two_outputs =
      "size M = 8; size N = 9; input x f32[M, N]; input b f32[N]; c = neg(b); y = add(x, c); output y; "
      "output c";
  const std::string_view symmetric =
      "size N = 8; input x f32[N, N]; t = neg(x); u = permute(t, axes=[1, 0]); y = add(t, u); output y";
  return {
      {bias_text, {"splt y 0 4"}, "unknown-step", "did you mean `split`"},
      {softmax_text, {"split totl 0 4"}, "unknown-tensor", "did you mean `total`"},
      {bias_text, {"split y 2 4"}, "axis-out-of-range", "`y` has 2 axes (0 M, 1 N)"},
      {bias_text, {"split y 0 0"}, "number-out-of-range", "FACTOR must be at least 1, not 0"},
      {bias_text, {"split y 0 threadIdx.x"}, "bad-factor", "not `threadIdx.x`"},
      {bias_text, {"split y 0"}, "missing-argument", "usage: split T AXIS FACTOR [outer] [trim]"},
      {bias_text, {"split y 0 4 outr"}, "extra-argument", "did you mean `outer`"},
      {bias_text, {"parallelize y 0 vectorise"}, "unknown-choice", "did you mean `vectorize`"},
      {bias_text, {"cache_after x as t"}, "name-taken", "`t` is taken"},
      {bias_text, {"split x 0 4"}, "schedules-input", "`x` is an input", "cache_after x as x_copy"},
      {softmax_text,
       {"split total 0 2", "merge total 1"},
       "merge-mixes-reduction",
       "only one is reduced",
       "merge total 0 1"},
      {bias_text,
       {"parallelize y 0 BIDx", "parallelize y 1 TIDx", "merge y 0"},
       "merge-mixes-types",
       "which is BIDx",
       "parallelize y 0 serial"},
      {bias_text, {"reorder y 1"}, "reorder-incomplete", "must list them all", "reorder y 1 0"},
      {bias_text,
       {"parallelize y 0 TIDx", "parallelize y 1 TIDx"},
       "type-twice",
       "axis 0 (M) of `y` is TIDx already",
       "parallelize y 0 serial"},
      {softmax_text,
       {"rfactor total 0 as part"},
       "rfactor-not-reduced",
       "axis 0 (M) of `total` is not reduced",
       "rfactor total 1 as part"},
      {bias_text,
       {"rfactor y 0 as part"},
       "rfactor-not-reduction",
       "`y` is not a reduction",
       "cache_before y as part"},
      {bias_text, {"reorder y 1 1"}, "reorder-twice", "axis 1 (N) of `y` is listed twice", "reorder y 1 0"},
      {bias_text, {"parallelize y 0 TIDy pad"}, "pad-needs-tidx", "would be TIDy", "parallelize y 0 TIDy"},
      {bias_text,
       {"split y 0 4", "split y 0 2 trim outer"},
       "trim-not-root",
       "(M.o) of `y` is not one",
       "split y 0 2 outer"},
      {bias_text,
       {"inline t 1", "layout t 0 1 pad 1"},
       "layout-axis",
       "left of the inline position",
       "layout t 1 pad 1"},
      {bias_text, {"swizzle y 3"}, "storage-output", "`y` is an output", "cache_before y as y_tile"},
      {bias_text, {"swizzle t 3"}, "swizzle-unit", "not 3", "swizzle t 2"},
      {bias_text, {"pipeline t 99"}, "pipeline-depth", "2 to 16 deep", "pipeline t 16"},
      {bias_text, {"inline y 1"}, "inline-unread", "nothing that is computed reads `y`", "inline_at y -1"},
      {softmax_text,
       {"inline total 1 in peak"},
       "inline-not-reader",
       "`peak` is not computed from `total`",
       "inline_most total"},
      {softmax_text, {"group peak total"}, "group-dependent", "one is computed from the other"},
      {softmax_text, {"fold total"}, "fold-reduction", "it is a reduction", "inline_most total"},
      {bias_text, {"fold y"}, "fold-output", "it is an output", "cache_fork y as y_out"},
      {bias_text, {"memory y shared"}, "storage-output", "`y` is an output", "cache_before y as y_tile"},
      {softmax_text,
       {"inline total 2"},
       "inline-past-reduction",
       "axis 1 (N) of `total` is reduced",
       "inline total 1"},
      {softmax_text,
       {"inline e 2"},
       "inline-persistent",
       "axis 1 (N) of `total` is reduced and afterwards",
       "inline e 1"},
      {bias_text,
       {"split y 0 4", "inline t 1"},
       "inline-loops-differ",
       "is not the same loop as axis 0 (M.o) of `y`",
       "propagate y t"},
      {bias_text, {"cut t", "inline t 1"}, "inline-across-cut", "cut after `t` (step 1)"},
      {two_outputs, {"inline c 1"}, "inline-output-recomputed", "`c` is an output", "cache_fork c as c_out"},
      {symmetric,
       {"fold u", "inline t 1"},
       "inline-other-iteration",
       "`y` would share 1 loop with `t`",
       "fold t"},
      {"size N = 9; input x f32[4, N]; t = neg(x); y = shift(t, offsets=[0, 1]); output y",
       {"merge y 0", "split y 0 8", "propagate y", "inline t 1"},
       "inline-no-tile",
       "of `t` is not a range of fixed length",
       "fold t"},
  };
}

TEST(Refusals, NameTheCauseAndAStepThatIsAccepted) {
  for (RefusedStep refused : refused_steps()) {
    const std::string step = refused.steps.back();
    SCOPED_TRACE(step);
    refused.steps.pop_back();
    const Schedule before = scheduled(refused.fusion, refused.steps);
    const Result<Applied> applied = apply_step(before, step);
    ASSERT_FALSE(applied);
    const Diagnostic& refusal = applied.error();
    EXPECT_EQ(refusal.code, refused.code);
    EXPECT_THAT(refusal.message, testing::HasSubstr(refused.message));
    if (refused.fix.empty()) continue;
    ASSERT_FALSE(refusal.fixes.empty());
    EXPECT_EQ(refusal.fixes.front().step, refused.fix);
    EXPECT_TRUE(apply_step(before, refused.fix));
  }
}

TEST(Refusals, NameTheStepOfAList) {
  const Steps steps = {"split y 0 4", "merge y 2"};
  EXPECT_EQ(apply_steps(scheduled(bias_text), steps).error().place.path, "step 2 (merge y 2)");
}

}  // namespace
}  // namespace fusescope
