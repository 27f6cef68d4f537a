// Comments and exact numbers, which a file keeps when it is written again.
#include <gmock/gmock.h>

#include <random>

#include "base/text.h"
#include "formats/fusion_file.h"
#include "formats/json_comments.h"
#include "fusion/text.h"
#include "support/fusions.h"

namespace fusescope {
namespace {

constexpr std::string_view commented = R"(// Rows.
{
  "format": 1,
  "sizes": {"N": 64}, // Tiny.
  "inputs": [
    {"name": "x", "dtype": "f32", "shape": ["N"]} /* From "a.npy", // see */
  ],
  "ops": [ // In order.
    /* Two
       lines. */
    {"out": "e", "op": "exp", "in": ["x"]},
    {"out": "y", "op": "neg", "in": ["e"]} // Last.
    // {"out": "z", "op": "abs", "in": ["y"]}
  ],
  "outputs": ["y"],
  "schedule": [
    "split y 0 32", // A warp.
    "inline_most"
  ],
  "ticket": 123456789012345678901234567890,
  "pi": 3.14159265358979323846264338,
  "tool": {
    // Theirs.
    "url": "http://a/*b*/", // Not a comment.
    "ids": [[18446744073709551616, 1.10, 1e3]]
  }
}
)";

TEST(JsonRemarks, StayInPlace) { EXPECT_EQ(to_json(value_of(parse_fusion_file(commented))), commented); }

TEST(JsonRemarks, StayWhateverTheLineEnds) {
  for (const char* end : {"\r\n", "\r"})
    EXPECT_EQ(to_json(value_of(parse_fusion_file(join(lines_of(commented), end)))), commented);
}

TEST(JsonRemarks, FollowTheirEntryOrSayThatItIsGone) {
  FusionFile file = value_of(parse_fusion_file(commented));
  file.fusion = value_of(edit_fusion(file.fusion, "s = sin(x); e = exp(s)"));
  file.schedule = {"split y 0 8"};
  EXPECT_THAT(to_json(file),
              testing::AllOf(testing::HasSubstr("lines. */\n    {\"out\": \"e\""), testing::HasSubstr(R"(
  // About "schedule" "split y 0 32", which is no longer here:
  // A warp.
  "schedule": [)")));
}

TEST(JsonRemarks, AreListedInAStrictCopy) {
  const FusionFile file = value_of(parse_fusion_file(commented));
  const std::string strict = to_strict_json(file);
  EXPECT_EQ(without_comments(strict), strict);
  EXPECT_THAT(strict, testing::AllOf(testing::HasSubstr(R"("schedule split y 0 32 // A warp.")"),
                                     testing::HasSubstr(R"("// Rows.")"),
                                     testing::HasSubstr("3.14159265358979323846264338")));
  FusionFile again = value_of(parse_fusion_file(strict));
  again.remarks = file.remarks;
  EXPECT_EQ(to_strict_json(again), strict);
}

TEST(JsonRemarks, NoneIsLostWhereverItStands) {
  const std::string clean = without_comments(commented);
  const std::string expected = to_json(value_of(parse_fusion_file(clean)));
  for (int seed = 0; seed < 50; ++seed) {
    std::mt19937 random(seed);
    std::string text;
    int count = 0;
    for (size_t at = 0; at < clean.size();) {
      const size_t length = clean[at] == '"' ? string_length(std::string_view(clean).substr(at)) : 1;
      text += clean.substr(at, length);
      if (std::string_view("\"{}[],:\n").contains(clean[at]) && random() % 4 == 0)
        text += random() % 2 == 0 ? cat("/* <", count++, ">\n*/") : cat("// <", count++, "> /*\n");
      at += length;
    }
    const std::string saved = to_json(value_of(parse_fusion_file(text)));
    for (int number = 0; number < count; ++number)
      ASSERT_THAT(saved, testing::HasSubstr(cat('<', number, '>')));
    const FusionFile again = value_of(parse_fusion_file(saved));
    ASSERT_EQ(std::ssize(again.remarks.comments), count) << saved;
    const auto compact = [](const std::string& json) {
      std::string letters = without_comments(json);
      std::erase_if(letters, [](char letter) { return letter == ' ' || letter == '\n'; });
      return letters;
    };
    ASSERT_EQ(compact(to_json(again)), compact(expected));
  }
}

}  // namespace
}  // namespace fusescope
