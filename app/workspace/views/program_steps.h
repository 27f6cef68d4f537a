// The steps that name no tensor and change the code as a whole: `specialize` and `magic_zero on`.
#pragma once
#include <span>
#include <string>
#include <vector>

#include "workspace/views/line_owners.h"

namespace fusescope {

struct ProgramStep {
  int step = 0;
  std::vector<std::string> sizes;  ///< Those that it compiled in.
  bool magic_zero = false;

  [[nodiscard]] bool fixes(const Expr& extent) const;
  /// Whether the line would be different, or absent, without the step.
  [[nodiscard]] bool shapes(const Schedule& schedule, const CodeView& view, const SourceLine& line) const;
};

/// `schedules` has the one before any step, then the one after each.
std::vector<ProgramStep> program_steps(std::span<const Schedule* const> schedules);

}  // namespace fusescope
