#include <gmock/gmock.h>

#include "algebra/bounds.h"
#include "algebra/parse.h"
#include "algebra/print.h"

namespace fusescope {
namespace {

struct Simplify : testing::Test {
  Expr m = size_symbol("M", 1);
  Expr n = size_symbol("N", 1);
  Expr n8 = size_symbol("N", 8, 8);
  Expr row = index_symbol(1, "row", m);
  Expr column = index_symbol(2, "column", n);
  Expr lane = index_symbol(3, "lane", 8);
  Expr flat = index_symbol(4, "flat", m* n);
};

TEST_F(Simplify, TakesAFlatIndexApart) {
  EXPECT_EQ((row * n + column) / n, row);
  EXPECT_EQ((row * n + column) % n, column);
}

TEST_F(Simplify, PutsAFlatIndexTogether) {
  EXPECT_EQ(flat / n * n + flat % n, flat);
  EXPECT_EQ(flat / 35 * 35 + flat / 5 % 7 * 5 + flat % 5, flat);
  EXPECT_EQ(flat / n % m * n + flat % n, flat);
  EXPECT_EQ(flat / 5 % 7 * 5 + flat % 5, flat % 35);
}

TEST_F(Simplify, KeepsAVectorsLaneOutOfTheDivision) {
  EXPECT_EQ(to_string((flat * 8 + lane) % n8), "flat * 8 % N + lane");
  EXPECT_EQ(to_string((flat * 8 + lane) / n8), "flat * 8 / N");
  EXPECT_EQ(to_string(less(flat * 8 + lane, n8)), "flat * 8 < N");
}

TEST_F(Simplify, DropsTheTestOfASplitThatDivides) {
  EXPECT_EQ(less(index_symbol(5, "outer", ceil_div(n8, 8)) * 8 + lane, n8), 1);
  EXPECT_NE(less(index_symbol(5, "outer", ceil_div(n, 8)) * 8 + lane, n), 1);
}

TEST_F(Simplify, TestsAQuotientWithoutDividing) {
  EXPECT_EQ(to_string(less((flat + 1) / n, m)), "flat < M * N - 1");
}

TEST_F(Simplify, FindsTheTestThatCoversALoop) {
  const auto is_lane = [&](const Symbol& symbol) { return symbol.is(lane.symbol()); };
  EXPECT_EQ(for_all(less(flat * 8 + lane, n), is_lane), less(flat * 8 + 7, n));
}

TEST_F(Simplify, PrintsStridesOutermostFirst) {
  EXPECT_EQ(to_string(lane + column * 8 + row * n * 4 + flat * n),
            "(row * 4 + flat) * N + column * 8 + lane");
  EXPECT_EQ(to_string(ceil_div(ceil_div(n, 8), 128)), "ceil(N / 1024)");
}

TEST(ParseExpr, ReadsWhatIsPrinted) {
  for (const char* text : {"N / 2", "M * N - 1", "ceil((N - 2) / 32)", "ceil(N / M)", "min(N, 4)", "N % 3"}) {
    EXPECT_EQ(to_string(parse_expr(text, {"M", "N"}).value()), text);
  }
}

TEST(ParseExpr, NamesTheCause) {
  EXPECT_THAT(parse_expr("rowz/2", {"rows"}).error().message, testing::HasSubstr("did you mean `rows`"));
  EXPECT_THAT(parse_expr("rows/0", {"rows"}).error().message, testing::HasSubstr("must be positive"));
  EXPECT_THAT(parse_expr("(rows", {"rows"}).error().message, testing::HasSubstr("expected `)`"));
}

}  // namespace
}  // namespace fusescope
