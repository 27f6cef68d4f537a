// fusescope calibrate
#include "tune/calibrate.h"

#include "base/text.h"
#include "cli/interrupt.h"
#include "cli/source.h"
#include "cli/terminal.h"
#include "driver/calibration_file.h"

namespace fusescope::cli {

int execute(const CalibrateCommand& command) {
  constexpr double usual_seconds = 120;
  const Interrupt interrupt;
  RunSession session;
  use_runner(session, command.device, interrupt.token());
  const Target target = session.preferred_target(interrupt.token());
  const std::unique_ptr<ScheduleEvaluator> evaluator = gpu_evaluator(session, target);
  or_fail(evaluator->name(interrupt.token()));
  const Calibration found = or_fail(calibrate(target, *evaluator, command.seconds.value_or(usual_seconds),
                                              terminal_progress(interrupt.token())));
  print(cat("Fitted to ", found.fitted, " schedules on the ", target.card, ". On ", found.judged,
            " others, the median error goes from ", fixed(100 * found.error_before, 1), "% to ",
            fixed(100 * found.error_after, 1), "%.\n"));
  if (found.error_after >= found.error_before) {
    print("That is no gain, so nothing is saved.\n");
    return 0;
  }
  or_fail(save_calibration(found.target));
  print(cat("The estimate and Auto now use ", calibration_path(target), " on this card.\n"));
  return 0;
}

}  // namespace fusescope::cli
