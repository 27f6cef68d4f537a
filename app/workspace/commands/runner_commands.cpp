// Which GPU the runs go to.
#include "driver/runners.h"
#include "workspace/commands/words.h"
#include "workspace/session.h"

namespace fusescope {
namespace {

void show_gpu(Session& session, const Result<GpuDevice>& device) {
  GpuStatus& shown = session.shown.gpu;
  session.rows_stale = true;
  if (!device) {
    session.gpu_target = session.runs.gpu().card_with_old_driver();
    shown.state = GpuStatus::State::Absent;
    shown.reason = device.error().message;
    if (!shown.runners.empty()) session.fail(device.error());
    return;
  }
  session.gpu_target = device->target;
  shown.state = GpuStatus::State::Present;
  shown.card = device->target.card;
  shown.peak_bytes_per_second = device->peak_bytes_per_second;
  shown.peak_flops = device->peak_flops;
  if (!shown.runners.empty())
    session.say(cat("Runs go to ", shown.card, ", through `", shown.runners.front(), "`."));
}

}  // namespace

void look_for_gpu(Session& session) {
  GpuStatus& shown = session.shown.gpu;
  shown = {.runners = shown.runners};
  const std::string runner = shown.runners.empty() ? "" : shown.runners.front();
  const std::vector<std::string> command =
      runner.empty() ? session.options.worker_command : worker_command_for(runner);
  if (command.empty()) {
    shown.state = GpuStatus::State::Absent;
    shown.reason = "none was asked for";
  }
  // It shares a lane with the runs, so none is under way at the switch.
  session.jobs.start(JobKind::Probe, "Looking for a GPU", [&session, runner, command](const JobContext& job) {
    session.runs.switch_worker(command);
    if (!command.empty())
      job.deliver([&session, device = reach(session.runs, runner, job.stop)] { show_gpu(session, device); });
  });
}

Result<void> run_runner_command(Session& session, const Command& command) {
  const std::string runner(command.arguments.empty() ? "" : without_outer_space(command.arguments[0]));
  std::vector<std::string>& runners = session.shown.gpu.runners;
  if (command.action == Action::AddRunner && !runners.empty()) {
    if (runner.empty())
      return bad_command("missing-argument", "write the command, such as `add_runner ssh host`");
    runners.push_back(runner);
    session.say(cat("Tune will use ", count_of(std::ssize(runners), "runner"), '.'));
  } else {
    // What waits for the old GPU may wait for ever.
    execute(session, {Action::Cancel});
    runners.assign(runner.empty() ? 0 : 1, runner);
    look_for_gpu(session);
  }
  session.settings.runners = runners;
  session.settings_changed = true;
  return {};
}

}  // namespace fusescope
