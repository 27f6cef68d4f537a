#include <gmock/gmock.h>

#include "base/text.h"
#include "fusion/op_table.h"
#include "io/files.h"
#include "io/fusion_file.h"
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
  EXPECT_EQ(fusion_of(manual_example("text")).ops.size(), 3);
}

TEST(FusionManual, ListsEveryOpAndAttribute) {
  const std::string page = value_of(read_file("docs/fusions.md"));
  for (const OpSpec& op : op_table()) {
    EXPECT_TRUE(testing::Value(page, testing::ContainsRegex(cat("\n\\|[^|]*[` ]", op.name, "[` ]"))))
        << op.name;
    for (const AttributeSpec& attribute : op.attributes)
      EXPECT_TRUE(page.contains(cat("`", attribute.name, "`"))) << attribute.name;
  }
}

}  // namespace
}  // namespace fusescope
