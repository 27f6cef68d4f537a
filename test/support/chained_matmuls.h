// Matmuls with what Auto fuses behind them.
#pragma once
#include <string>
#include <vector>

#include "base/text.h"

namespace fusescope {

struct Attention {
  int64_t heads = 2;
  int64_t queries = 136;
  int64_t keys = 392;
  int64_t depth = 64;
  std::string type = "bf16";
  /// From the scaled scores `c`, the places `i` and `j` and their difference `d`, to `x`.
  std::string scores = "x = set(c)";

  [[nodiscard]] std::string text() const {
    const auto input = [&](char name, int64_t rows) {
      return cat("input ", name, ' ', type, '[', heads, ", ", rows, ", ", depth, "]\n");
    };
    return cat(input('q', queries), input('k', keys), input('v', keys),
               "kt = permute(k, axes=[0, 2, 1]); s = matmul(q, kt, dtype=f32); c = mul(s, 0.11)\n",
               "rows = iota(shape=[", queries, "], dtype=i64); i = broadcast(rows, axes=[1])\n",
               "j = iota(shape=[", keys, "], dtype=i64); d = sub(i, j)\n", scores,
               "\nm = max(x, axes=[2], keepdim=true); g = sub(x, m); e = exp(g); l = sum(e, axes=[2], "
               "keepdim=true)\n"
               "w = div(e, l); p = cast(w, dtype=",
               type, "); y = matmul(p, v); output y\n");
  }
};

inline constexpr const char* causal_scores = "hidden = lt(d, 0); x = where(hidden, -inf, c)";

/// Hides where `place` has reached a head's length. `back` is `j - i`.
inline std::string lengths_scores(std::string_view lengths, std::string_view place) {
  return cat("input lengths ", lengths, "; n = broadcast(lengths, axes=[1, 2]); back = neg(d); hidden = ge(",
             place, ", n); x = where(hidden, -inf, c)");
}

struct ChainedMatmul {
  std::string name;
  std::string fusion;
  size_t kernels = 1;
  std::string step;  ///< The start of one that shows the recipe, on sm_90a.
};

inline std::vector<ChainedMatmul> chained_matmuls() {
  const auto attention = [](std::string scores) {
    return Attention{.queries = 392, .scores = std::move(scores)}.text();
  };
  const std::string deep = "input x bf16[4480, 320]; input w bf16[";
  return {
      {"full", Attention{}.text(), 1, "factor m c"},
      {"f16", Attention{.depth = 128, .type = "f16"}.text(), 1, "lag"},
      {"many_heads", Attention{.heads = 67, .queries = 256, .keys = 200, .depth = 128}.text(), 1,
       "skip s turn"},
      {"narrow_heads", Attention{.heads = 133, .queries = 256, .keys = 136, .depth = 32}.text(), 1,
       "split s 1 256"},
      {"causal", attention(causal_scores), 1, "skip"},
      {"one_tile_of_rows", Attention{.queries = 40, .scores = causal_scores}.text(), 1, "skip"},
      {"window",
       attention("early = ge(d, 100); late = lt(d, 0); hidden = logical_or(early, late); x = where(hidden, "
                 "-inf, c)"),
       1, "skip"},
      {"prefix",
       attention("late = lt(d, 0); beyond = ge(j, 150); hidden = logical_and(late, beyond); x = "
                 "where(hidden, -inf, c)"),
       1, "skip"},
      {"chunks",
       attention(
           "a = trunc_div(i, 256); b = trunc_div(j, 256); hidden = ne(a, b); x = where(hidden, -inf, c)"),
       1, "skip"},
      {"lengths", attention(lengths_scores("i32[2] range=[1, 392]", "j")), 1, "skip"},
      {"causal_after_a_cache", attention(lengths_scores("i64[2] range=[1, 200]", "back")), 1, "skip"},
      {"windows",
       Attention{
           .heads = 6,
           .queries = 49,
           .keys = 49,
           .depth = 32,
           .scores =
               "input mask f32[3, 49, 49]; seen = reshape(c, shape=[2, 3, 49, 49]); masked = add(seen, mask);"
               "x = reshape(masked, shape=[6, 49, 49])"}
           .text(),
       1, "online"},
      // The first tiles of each row have no live term, and nothing says so before they run.
      {"empty_first_tiles", attention("t = mul(j, j); hidden = lt(t, 70000); x = where(hidden, -inf, c)"), 1,
       "online"},
      {"finite_mask", attention("hidden = le(d, 0); x = where(hidden, -1e9, c)"), 1, "online"},
      {"rising", attention("place = cast(j, dtype=f32); slope = mul(place, 0.25); x = add(c, slope)"), 1,
       "online"},
      {"late_spike", attention("last = eq(j, 390); spike = add(c, 60.0); x = where(last, spike, c)"), 1,
       "online"},
      {"decode",
       Attention{.queries = 4, .keys = 2000, .scores = "hidden = lt(j, 700); x = where(hidden, -inf, c)"}
           .text(),
       3, "rfactor"},
      {"gated",
       deep + "256, 320]; input u bf16[256, 320]; a = linear(x, w); b = linear(x, u); s = sigmoid(a); h = "
              "mul(a, s); y = mul(h, b); output y",
       1, "cache_after u"},
      {"norm",
       deep +
           "200, 320]; input r bf16[4480, 200]; a = linear(x, w, dtype=f32); b = add(a, r); sq = mul(b, b);"
           "mean = mean(sq, axes=[1], keepdim=true); scale = rsqrt(mean); n = mul(b, scale); y = cast(n, "
           "dtype=bf16); output y",
       1, "lanes_like"},
      {"norm_by_turns",
       "input x bf16[34000, 128]; input w bf16[256, 128]; input r bf16[34000, 256]; a = linear(x, w, "
       "dtype=f32);"
       "b = add(a, r); sq = mul(b, b); mean = mean(sq, axes=[1], keepdim=true); scale = rsqrt(mean);"
       "n = mul(b, scale); y = cast(n, dtype=bf16); output y",
       1, "pingpong"},
      {"epilogue_by_turns",
       "input x bf16[6140, 200]; input w bf16[2040, 200]; a = linear(x, w, dtype=f32); s = sigmoid(a);"
       "h = mul(a, s); y = cast(h, dtype=bf16); output y",
       1, "pingpong"},
      {"long_rows", deep + "600, 320]; a = linear(x, w, dtype=f32); y = min(a, axes=[1]); output y", 2,
       "rfactor y"},
  };
}

}  // namespace fusescope
