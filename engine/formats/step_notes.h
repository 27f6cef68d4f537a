// The `notes` of a fusion file, which go with its steps by number.
#pragma once
#include "autoschedule/auto_schedule.h"
#include "formats/fusion_file.h"

namespace fusescope {

/// Steps count from 1.
void set_step_note(FusionFile& file, size_t step, const std::string& note);

/// Appends them to the schedule.
void add_noted_steps(FusionFile& file, std::span<const NotedStep> steps);
/// Empty if it has none.
std::string step_note(const FusionFile& file, size_t step);

/// Removes the steps and their notes. A saved history stays.
void drop_steps(FusionFile& file);

}  // namespace fusescope
