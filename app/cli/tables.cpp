// fusescope steps, fusescope ops
#include "base/text.h"
#include "cli/commands.h"
#include "cli/terminal.h"
#include "fusion/op_table.h"
#include "schedule/step.h"

namespace fusescope::cli {

int list_steps() {
  for (const StepSpec& step : step_table()) print(cat(step.usage(), "\n    ", step.summary, "\n"));
  return 0;
}

int list_ops() {
  for (const OpSpec& op : op_table()) print(cat(op.usage(true), "\n    ", op.summary, "\n"));
  return 0;
}

}  // namespace fusescope::cli
