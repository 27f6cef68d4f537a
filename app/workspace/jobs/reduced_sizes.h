// Finding sizes at which a slow schedule can be timed.
#pragma once
#include <optional>

#include "kernel/program.h"
#include "schedule/schedule.h"
#include "target/target.h"

namespace fusescope {

/// About what a statement takes that misses every cache, with nothing to hide the wait.
inline constexpr double slowest_statement_seconds = 1e-6;

/// How many statements run one after another on the target: a thread's, times the waves of blocks.
double serial_work(const ir::Program& program, const SizeValues& sizes, const Target& target);

/// The same steps, with one size changed.
Result<Schedule> resized(const Schedule& schedule, std::string_view size, int64_t value);

struct Reduced {
  Schedule schedule;
  double work = 0;
};

/// Halves sizes, the outermost first, until `serial_work` is at most `most_work` or none helps any more.
/// None if not even one does.
std::optional<Reduced> reduce_work(const Schedule& schedule, const Target& target, double most_work);

}  // namespace fusescope
