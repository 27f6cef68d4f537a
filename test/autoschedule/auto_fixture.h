#pragma once
#include "autoschedule/auto_schedule.h"
#include "end_to_end/simulated.h"
#include "formats/fusion_file.h"

namespace fusescope {

class Auto : public Simulated {
 protected:
  Auto() { options = {.device = Device::Auto, .compile = false, .simulator_seconds = 0.1}; }

  /// Also checks its values, at reduced sizes if need be.
  ir::Program write(const Schedule& begun, const AutoOptions& asked = {}) {
    const AutoSchedule written = value_of(auto_schedule(begun, default_target(), asked));
    EXPECT_FALSE(written.is_plain);
    for (const NotedStep& noted : written.steps) EXPECT_FALSE(noted.note.empty()) << to_string(noted.step);
    steps = step_lines(written.schedule);
    expect_right(written.schedule);
    return program_of(written.schedule);
  }

  static Fusion workload(std::string_view name) {
    return value_of(load_fusion_file(cat("test/workloads/", name, ".json"))).fusion;
  }

  Steps steps;
};

}  // namespace fusescope
