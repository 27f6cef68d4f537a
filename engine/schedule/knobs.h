// Knobs: numbers that a `knob` step names, and that later steps use in expressions such as `tile_m/2`.
// To change one is to change that step, and to apply the steps anew.
#pragma once
#include <span>

#include "base/diagnostic.h"
#include "schedule/schedule.h"
#include "schedule/step_value.h"

namespace fusescope {

/// Null if there is none.
const Knob* find_knob(const Schedule& schedule, std::string_view name);
/// The same, or else the Error that lists the others.
Result<Knob> knob_called(const Schedule& schedule, std::string_view name);

/// The value of an expression of knobs. A `/` must leave no remainder.
Result<int64_t> evaluate_knobs(std::span<const Knob> knobs, const std::string& formula);
/// The same, and its knobs then count as used.
Result<int64_t> use_knobs(Schedule& schedule, const std::string& formula);

/// The names in an expression, whatever they stand for.
std::vector<std::string> names_in_formula(std::string_view formula);

/// `` `tile_m/2` is 64, with tile_m = 128 ``
std::string formula_note(const Schedule& schedule, const std::string& formula, int64_t value);

/// Gives the line that declares the knob another value. Fails if none does.
Result<void> set_knob(std::span<std::string> lines, const std::string& name, int64_t value);

/// The console's command, which is also offered as a fix.
inline constexpr std::string_view set_knob_word = "set_knob";
inline constexpr std::string_view edit_step_word = "edit_step";
/// Adds the line to the others, or if it is `set_knob NAME VALUE` or `edit_step NUMBER STEP`, does that to
/// them. So every fix can be given where a step can.
Result<void> add_line(std::vector<std::string>& lines, const std::string& line);

/// Fails if the knob's value makes no difference, which whoever sets or sweeps it does not expect.
Result<void> check_knob_is_used(const Schedule& schedule, std::string_view name);

}  // namespace fusescope
