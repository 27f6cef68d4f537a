// The same schedule at other sizes.
#pragma once
#include <functional>
#include <optional>
#include <string>

#include "kernel/program.h"
#include "schedule/schedule.h"

namespace fusescope {

/// Replays the steps on `fusion`, which differs from the schedule's own only in its sizes and scalars.
Result<Schedule> replayed_on(const Schedule& schedule, Fusion fusion);

/// The fusion at other sizes, as a test of the same kernels: an input's `range` shrinks with the table that
/// it indexes. None if the sizes do not fit the ops, or if computed indices might then leave their table.
std::optional<Fusion> resized_for_test(const Fusion& fusion, std::span<const Size> sizes);
/// The fusion with one size a few elements above or below `value`, so that tiles leave a remainder: the
/// nearest that `wanted` accepts. `direction` is 1 or -1.
std::optional<Fusion> with_a_ragged_size(const Fusion& fusion, const std::string& size, int64_t value,
                                         int direction, const std::function<bool(const Fusion&)>& wanted);

/// The fusion with its largest size about halved, among the changes that `wanted` accepts. The size keeps
/// its low bits, so what divided it, or left a tail, mostly still does.
std::optional<Fusion> with_a_smaller_size(const Fusion& fusion,
                                          const std::function<bool(const Fusion&)>& wanted);

/// Whether the kernels may be launched at the fusion's sizes.
bool meets_requirements(const ir::Program& program, const Fusion& fusion);
/// To make the inputs and check the outputs.
double seconds_for_data(const Fusion& fusion);
/// An estimate that includes making the inputs and checking the outputs.
double seconds_in_simulator(const ir::Program& program, const Fusion& fusion);

/// Each input read once and each output written once.
int64_t least_bytes_moved(const Fusion& fusion);

/// `M=64, N=4096`
std::string sizes_text(const std::vector<Size>& sizes);

}  // namespace fusescope
