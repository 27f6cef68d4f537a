// Scheduling calls, old and new, as steps.
#include "driver/run.h"
#include "formats/nvfuser/imported.h"
#include "schedule/step.h"

namespace fusescope {
namespace {

void expect_runs_right(const FusionFile& file) {
  RunSession session{std::vector<std::string>()};
  const Schedule schedule =
      value_of(apply_steps(unscheduled(std::make_shared<const Fusion>(file.fusion)), file.schedule)).schedule;
  const RunReport report = run(schedule, default_target(), {.device = Device::Sim}, session);
  EXPECT_TRUE(report.ok) << join(report.diagnostics, "\n",
                                 [](const Diagnostic& found) { return to_string(found); });
}

FusionFile scheduled_by(std::string_view calls) {
  return imported(script_of(
      "torch.randn(4, 6, 40)",
      cat("x = fd.from_pytorch(inputs[0]); e = fd.ops.exp(x); y = fd.ops.neg(e); fd.add_output(y)\n",
          calls)));
}

TEST(NvfuserSchedule, AClassWithAScheduleMethod) {
  const FusionFile file = imported(R"(
inputs = [torch.randn(5, 300, dtype=torch.half)]
class RowSum(FusionDefinition):
    def definition(self):
        self.x = self.from_pytorch(inputs[0])
        self.squares = self.ops.mul(self.x, self.x)
        self.total = self.ops.sum(self.squares, [1])
        self.add_output(self.total)

    def schedule(self):
        cached = self.sched.cache_after(self.x)
        reference = list(filter(self.sched.is_reduction, self.sched.tensors()))[0]
        self.sched.split(reference, dim=-1, factor=32)
        self.sched.transform_like(reference)
        partial = self.sched.rfactor(reference, dims=[1])
        self.sched.parallelize(partial, axis := 0, ParallelType.grid_x)
        self.sched.parallelize(partial, axis := -1, nvfuser.ParallelType.block_x)
        self.sched.parallelize_like(partial)
        self.sched.set_memory_type(cached, MemoryType.local)
        self.sched.inline_most()
RowSum().execute(inputs)
)");
  EXPECT_THAT(file.schedule, ElementsAre("fold squares_cast", "cache_after x as cached", "split total 1 32",
                                         "propagate total", "rfactor total 1 as partial",
                                         "parallelize partial 0 BIDx", "parallelize partial 2 TIDx",
                                         "parallelize_like partial", "memory cached local", "inline_most"));
  EXPECT_EQ(file.step_places[2].line, 13);
  expect_runs_right(file);
}

TEST(NvfuserSchedule, MethodsOfTensors) {
  const FusionFile file = scheduled_by(
      "y.reorder({-1: 0}); y.merge(2, 0); y.outer_split(0, 2)\n"
      "fd.sched.transform_like(y, [x, e]); y.axis(0).parallelize(ParallelType.grid_y)\n"
      "fd.sched.inline_at(y, pos=-2)");
  EXPECT_THAT(file.schedule, ElementsAre("reorder y 2 0 1", "merge y 2 0", "split y 0 2 outer",
                                         "propagate y e", "parallelize y 0 BIDy", "inline_at y 2"));
  expect_runs_right(file);
}

TEST(NvfuserSchedule, SomeParallelTypesMayBeCopied) {
  const FusionFile file = scheduled_by(
      "y.axis(0).parallelize(ParallelType.grid_x); y.axis(2).parallelize(ParallelType.block_x)\n"
      "fd.sched.parallelize_like(y, selected_parallel_types={ParallelType.block_x})");
  EXPECT_THAT(file.schedule,
              ElementsAre("parallelize y 0 BIDx", "parallelize y 2 TIDx", "parallelize e 2 TIDx"));
}

TEST(NvfuserSchedule, ItsAutomaticSchedulersBecomeAuto) {
  const FusionFile file = scheduled_by("fd.sched.schedule(SchedulerType.pointwise)");
  EXPECT_THAT(join(file.schedule, "\n"), HasSubstr("TIDx"));
  expect_runs_right(file);
}

TEST(NvfuserSchedule, ASegmentSetIsACut) {
  EXPECT_THAT(scheduled_by("z = fd.ops.segment_set(e); fd.add_output(fd.ops.abs(z))").schedule,
              ElementsAre("cut z"));
}

TEST(NvfuserSchedule, NoStepFollowsOneThatIsMissing) {
  for (const char* const call :
       {"y.axis(0).parallelize(ParallelType.mesh_x)", "y.split(7, 2)", "y.split(0, mystery())",
        "y.rfactor([0])", "for t in mystery(): t.merge(0, 1)"}) {
    const FusionFile file = scheduled_by(cat("y.merge(0, 1)\n", call, "\ny.split(0, 2)"));
    EXPECT_THAT(file.schedule, ElementsAre("merge y 0")) << call;
    EXPECT_THAT(notes_of(file), HasSubstr("line 5: the script's schedule is followed only up to here"))
        << call;
  }
}

}  // namespace
}  // namespace fusescope
