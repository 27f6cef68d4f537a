// Faults of scans, rankings and updates that plain data, or a plain sample, would hide.
#include "autoschedule/auto_schedule.h"
#include "driver/session.h"
#include "end_to_end/simulated.h"

namespace fusescope {
namespace {

class AtRealSizes : public Simulated {
 protected:
  AtRealSizes() { options = {.compile = false, .simulator_seconds = 0.3}; }

  static Schedule by_auto(std::string_view fusion) {
    return value_of(auto_schedule(scheduled(fusion), default_target())).schedule;
  }
  /// The kernels of one fusion, as if they were for another.
  std::string said_of(std::string_view made, std::string_view meant) {
    return messages(
        run_program(program_of(by_auto(made)), scheduled(meant).fusion, default_target(), options, session)
            .diagnostics);
  }
};

TEST_F(AtRealSizes, DataKeepLongProductsTelling) {
  for (const std::string_view lines :
       {"input x f32[4, 30000]; y = cumprod(x, axis=1)", "input x i32[4, 3000]; y = cumprod(x, axis=1)",
        "input a f32[4, 30000]; input b f32[4, 30000]; y = linear_recurrence(a, b, axis=1)",
        "input dt f32[4, 30000]; input w f32[4, 1]; input b f32[4, 30000]; l = mul(dt, w); a = exp(l);"
        "y = linear_recurrence(a, b, axis=1)"})
    expect_right(by_auto(cat(lines, "; output y")));
}

TEST_F(AtRealSizes, OneTermLeftOutOfMillionsShows) {
  const auto without = [](int skipped) {
    return cat("input x f32[2000000]; i = iota(shape=[2000000]); c = eq(i, ", skipped,
               "); z = where(c, 0, x); y = cumsum(z, axis=0); output y");
  };
  EXPECT_THAT(said_of(without(1900001), without(-1)), HasSubstr("wrong-value"));
}

TEST_F(AtRealSizes, TheWrongOneOfEqualsShowsOnHardData) {
  const std::string_view x = "input x f32[64, 5000];";
  EXPECT_THAT(said_of(cat(x, "f = flip(x, axes=[1]); p = argmax(f, axes=[1]); y = sub(4999, p); output y"),
                      cat(x, "f = set(x); p = set(f); y = argmax(p, axes=[1]); output y")),
              HasSubstr("hard data"));
}

TEST_F(AtRealSizes, AFewUpdatesOfALargeTensorAreCompared) {
  for (const std::string_view ending : {"output y", "output y overwrites=x"}) {
    for (const std::string_view update :
         {"scatter(x, e, s, axis=0)", "scatter_add(x, e, s, axis=0)", "scatter_max(x, e, s, axis=0)",
          "slice_scatter(x, s, start=[777777, 0], stop=[777817, 256])"}) {
      const auto with_source = [&](int scale) {
        return cat("input x f32[2000000, 256]; input i i64[40, 1]; input n f32[40, 256]; s = mul(n, ", scale,
                   "); e = expand(i, shape=[40, 256]); y = ", update, "; ", ending);
      };
      SCOPED_TRACE(with_source(2));
      expect_right(by_auto(with_source(2)));
      EXPECT_THAT(said_of(with_source(3), with_source(2)), HasSubstr("wrong-value"));
    }
  }
}

TEST_F(AtRealSizes, OnlyTheBlocksWhoseIndicesNameAnElementRun) {
  for (const std::string_view op : {"scatter", "scatter_add", "scatter_max"}) {
    const auto with_source = [&](int scale) {
      return cat("input x f32[200000, 32]; input i i64[2000000, 1]; input n f32[2000000, 32]; s = mul(n, ",
                 scale, "); e = expand(i, shape=[2000000, 32]); y = ", op, "(x, e, s, axis=0); output y");
    };
    SCOPED_TRACE(op);
    const Coverage covered = expect_right(by_auto(with_source(2))).coverage.value();
    EXPECT_LT(covered.blocks_run, covered.blocks / 2);
    EXPECT_THAT(said_of(with_source(3), with_source(2)), HasSubstr("wrong-value"));
  }
}

TEST_F(AtRealSizes, AtomicsOfBlocksThatAreNotSampledStillCount) {
  expect_right(
      by_auto("input i i64[3000000]; z = full(shape=[1000], value=0, dtype=i32);"
              "y = scatter_add(z, i, 1, axis=0); output y"));
}

}  // namespace
}  // namespace fusescope
