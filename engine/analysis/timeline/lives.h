// Turns the touches of buffers into the times for which they hold something.
#pragma once
#include <map>

#include "analysis/timeline/timeline.h"
#include "analysis/timeline/trace.h"

namespace fusescope::timeline {

class LifeLog {
 public:
  explicit LifeLog(const ir::Program& program) : program_(program) {}

  /// In the order in which they happen. Only the first role's registers are followed.
  void note(std::span<const Touch> touches, bool is_first_role, double begin, double end);
  void finish(Timeline& timeline);

 private:
  struct Open {
    Life life;
    bool is_read = false;
  };

  const ir::Program& program_;
  std::vector<Open> lives_;
  /// By buffer, stage and allocation: the latest.
  std::map<std::tuple<ir::BufferId, int, int>, size_t> latest_;
};

/// The 32-bit registers that a local buffer takes.
double registers_of(const ir::Buffer& buffer);

/// How much is live from each moment on.
struct Level {
  double time = 0;
  double amount = 0;
};
std::vector<Level> live_registers(const Timeline& timeline, const ir::Program& program);
std::vector<Level> live_shared_bytes(const Timeline& timeline, const ir::Program& program,
                                     const SizeValues& sizes);
double peak_of(std::span<const Level> levels);

}  // namespace fusescope::timeline
