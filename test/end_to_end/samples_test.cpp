// At every step of every sample, the schedule either has a problem, or compiles and is right.
#include "driver/sizing.h"
#include "end_to_end/simulated.h"
#include "formats/fusion_file.h"
#include "sim/simulate.h"

namespace fusescope {
namespace {

/// One block takes minutes, and its sizes are compiled in.
bool has_endless_block(const Schedule& schedule, const ir::Program& program) {
  return !schedule.specialized.empty() && std::ranges::any_of(program.kernels, [&](const ir::Kernel& kernel) {
    return estimate_block_seconds(program, kernel, schedule.fusion->size_values()) > 120;
  });
}

class Sample : public Simulated, public testing::WithParamInterface<std::string> {
 protected:
  void walk_through(const Fusion& fusion) {
    const Steps& steps = file.schedule;
    Schedule schedule = scheduled(fusion);
    size_t ran = 0;
    for (size_t done = 0; done <= steps.size(); ++done) {
      SCOPED_TRACE(cat(sizes_text(fusion.sizes), ", after ", count_of(done, "step")));
      if (done > 0) schedule = value_of(apply_step(schedule, steps[done - 1])).schedule;
      const Lowered lowered = value_of(lower(schedule, default_target()));
      if (lowered.problems.empty() && has_endless_block(schedule, lowered.program)) {
        // Just before `tensorize`, every thread does the work of its whole warpgroup.
        const RunReport report = run(schedule, default_target(), options, session);
        EXPECT_TRUE(report.is_right() || report.check.value().verdict == CheckVerdict::Unchecked);
        EXPECT_LT(done, steps.size());
      } else if (lowered.problems.empty()) {
        // Early on, one block of a large matmul is too slow at any sizes that keep its tiles.
        const RunReport report = expect_no_fault(schedule);
        const bool is_weak = std::ranges::contains(report.diagnostics, "weak-check", &Diagnostic::code);
        EXPECT_TRUE(report.is_right() || (is_weak && done < steps.size())) << report.check.value().text;
        ++ran;
      } else {
        EXPECT_TRUE(done > 0 && done < steps.size()) << messages(lowered.problems);
      }
    }
    EXPECT_GE(5 * ran, 4 * (steps.size() + 1)) << "too few steps run at " << sizes_text(fusion.sizes);
  }

  [[nodiscard]] Fusion with_all_sizes(int64_t value) const {
    Fusion fusion = file.fusion;
    for (Size& size : fusion.sizes) size.value = value;
    return fusion;
  }

  const FusionFile file = value_of(load_fusion_file(cat("samples/", GetParam(), ".json")));
};

INSTANTIATE_TEST_SUITE_P(All, Sample, testing::ValuesIn(fusion_names_in("samples")),
                         [](const auto& info) { return info.param; });

TEST_P(Sample, EveryStepHasAProblemOrIsRight) {
  // TMA needs rows of whole 16-byte pieces.
  const auto uses_tma_copies = [](const std::string& step) { return step.ends_with("via tma"); };
  const int64_t unit = std::ranges::any_of(file.schedule, uses_tma_copies) ? 8 : 1;
  // Tiles in registers take the CUDA compiler seconds, so it sees those only at the sample's own sizes.
  options.compile = unit == 1;
  walk_through(with_all_sizes(unit));
  // Attention's heads only repeat its work, which grows with the square of its length.
  if (GetParam() == "attention") {
    options.simulator_seconds = 0.3;
    options.patience_seconds = 2;
    walk_through(value_of(with_size(with_all_sizes(9), "S", 40)));
    walk_through(value_of(with_size(with_all_sizes(1), "S", 264)));
    expect_right(scheduled(file.fusion, file.schedule));
    return;
  }
  walk_through(with_all_sizes(32 + unit));
  // One size at a time, since a matmul would take minutes with all of them.
  for (const Size& size : file.fusion.sizes)
    walk_through(value_of(with_size(with_all_sizes(32 + unit), size.name, unit == 1 ? 1023 : 264)));
  options = {.device = Device::Auto, .simulator_seconds = 0.3, .patience_seconds = 2};
  walk_through(file.fusion);
}

}  // namespace
}  // namespace fusescope
