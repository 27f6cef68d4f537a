#include <gmock/gmock.h>

#include "base/files.h"
#include "base/text.h"
#include "formats/fusion_file.h"
#include "support/fusions.h"

namespace fusescope {
namespace {

std::string manual_example(std::string_view language) {
  const std::string page = value_of(read_file("docs/fusions.md"));
  const size_t start = page.find('\n', page.find(cat("```", language)));
  return page.substr(start, page.find("```", start) - start);
}

TEST(FusionManual, ItsExamplesAreRead) {
  EXPECT_EQ(value_of(parse_fusion_file(manual_example("json"))).fusion.ops.size(), 3);
  EXPECT_EQ(fusion_of(manual_example("text")).ops.size(), 9);
}

}  // namespace
}  // namespace fusescope
