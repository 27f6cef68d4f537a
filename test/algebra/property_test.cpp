// Random expressions are built twice: simplified, and as plain numbers at random points.
#include <gtest/gtest.h>

#include <random>

#include "algebra/bounds.h"
#include "algebra/parse.h"
#include "algebra/print.h"

namespace fusescope {
namespace {

constexpr size_t point_count = 12;

struct Sampled {
  Expr expr;
  std::array<int64_t, point_count> values{};
};

int64_t rounded_down(int64_t a, int64_t b) { return (a - ((a % b) + b) % b) / b; }

class RandomExprs {
 public:
  explicit RandomExprs(uint64_t seed) : random_(seed) {
    for (const int64_t multiple : {1, 4}) {
      Sampled size{size_symbol(multiple == 1 ? "M" : "N", multiple, multiple)};
      for (int64_t& value : size.values) value = (1 + below(9)) * multiple;
      symbols.push_back(size);
    }
    for (uint64_t id = 0; id < 4; ++id) {
      const Sampled extent = positive();
      Sampled index{index_symbol(id, std::string(1, "ijkl"[id]), extent.expr)};
      for (size_t p = 0; p < point_count; ++p) {
        index.values[p] = below(3) == 0 ? extent.values[p] - 1 : below(extent.values[p]);
      }
      symbols.push_back(index);
    }
  }

  Sampled any(int depth) {
    if (depth == 0) return below(5) == 0 ? number(below(12) - 3) : symbols[below(symbols.size())];
    const Sampled a = any(depth - 1);
    const Sampled b = any(below(depth));
    const Sampled d = positive();
    switch (below(13)) {
      case 0: return zip(a.expr + b.expr, a, b, std::plus());
      case 1: return zip(a.expr - b.expr, a, b, std::minus());
      case 2: return zip(a.expr / d.expr, a, d, rounded_down);
      case 3: return zip(a.expr % d.expr, a, d, [](auto x, auto y) { return x - rounded_down(x, y) * y; });
      case 4: return zip(min(a.expr, b.expr), a, b, [](auto x, auto y) { return std::min(x, y); });
      case 5: return zip(max(a.expr, b.expr), a, b, [](auto x, auto y) { return std::max(x, y); });
      case 6: return zip(less(a.expr, b.expr), a, b, std::less());
      case 7: return zip(less(a.expr, d.expr), a, d, std::less());
      case 8:
        return zip(both(less(a.expr, 9), negate(less(b.expr, 2))), a, b,
                   [](auto x, auto y) { return x < 9 && y >= 2; });
      case 9: return {a.expr / d.expr * d.expr + a.expr % d.expr, a.values};
      default: {
        const Sampled scaled = zip(a.expr * d.expr, a, d, std::multiplies());
        return zip(scaled.expr + b.expr, scaled, b, std::plus());
      }
    }
  }

  int64_t at(const Expr& expr, size_t point) {
    return evaluate(expr, [&](const Symbol& symbol) {
      return std::ranges::find(symbols, Expr(symbol), &Sampled::expr)->values[point];
    });
  }

  std::vector<Sampled> symbols;

 private:
  int64_t below(uint64_t count) { return static_cast<int64_t>(random_() % count); }

  static Sampled number(int64_t value) {
    Sampled result{value};
    result.values.fill(value);
    return result;
  }

  static Sampled zip(Expr expr, const Sampled& a, const Sampled& b, auto combine) {
    Sampled result{std::move(expr)};
    for (size_t p = 0; p < point_count; ++p) result.values[p] = combine(a.values[p], b.values[p]);
    return result;
  }

  Sampled positive() {
    Sampled small = number(std::array{1, 2, 3, 4, 4, 8, 12}[below(7)]);
    const Sampled& size = symbols[below(2)];
    switch (below(8)) {
      case 0: return zip(size.expr * small.expr, size, small, std::multiplies());
      case 1: return zip(size.expr + small.expr, size, small, std::plus());
      case 2:
        return zip(ceil_div(size.expr, small.expr), size, small,
                   [](auto x, auto y) { return (x + y - 1) / y; });
      case 3: return zip(symbols[0].expr * symbols[1].expr, symbols[0], symbols[1], std::multiplies());
      case 4: return size;
      default: return small;
    }
  }

  std::mt19937_64 random_;
};

TEST(SimplifierProperty, KeepsValuesRangesMultiplesAndBounds) {
  const auto is_free = [](const Symbol& symbol) { return varies(symbol) && symbol.id < 2; };
  for (uint64_t seed = 0; seed < 20000; ++seed) {
    RandomExprs exprs(seed);
    const auto [expr, values] = exprs.any(1 + static_cast<int>(seed % 4));
    const Expr least = lower_bound(expr, is_free).value_or(expr);
    const Expr most = upper_bound(expr, is_free).value_or(expr);
    for (size_t p = 0; p < point_count; ++p) {
      const int64_t value = values[p];
      const bool right = exprs.at(expr, p) == value && expr.range().min <= value &&
                         value <= expr.range().max && (expr.is(0) || value % expr.multiple() == 0) &&
                         exprs.at(least, p) <= value && value <= exprs.at(most, p);
      ASSERT_TRUE(right) << "seed " << seed << ": " << to_string(expr) << " should be " << value;
    }
  }
}

TEST(SimplifierProperty, PrintsTextWithTheSameValue) {
  int compared = 0;
  for (uint64_t seed = 0; seed < 3000; ++seed) {
    RandomExprs exprs(seed);
    const auto [expr, values] = exprs.any(3);
    const std::string text = to_string(expr);
    if (text.find_first_of("<>=") != std::string::npos) continue;
    SizeValues point;
    for (const Sampled& symbol : exprs.symbols) point[symbol.expr.symbol().name] = symbol.values[0];
    ASSERT_EQ(evaluate(parse_expr(text, {"M", "N", "i", "j", "k", "l"}).value(), point), values[0]) << text;
    ++compared;
  }
  EXPECT_GT(compared, 1000);
}

}  // namespace
}  // namespace fusescope
