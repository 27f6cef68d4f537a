#include "driver/session.h"
#include "driver/calibration_file.h"

namespace fusescope {

RunSession::State::State(std::vector<std::string> worker_command, State* first)
    : has_worker(!worker_command.empty()),
      gpu(std::move(worker_command)),
      compiled(first != nullptr ? first->compiled : own_compiled_),
      analysed(first != nullptr ? first->analysed : own_analysed_),
      references(first != nullptr ? first->references : own_references_),
      sampled(first != nullptr ? first->sampled : own_sampled_),
      lowered(first != nullptr ? first->lowered : std::make_shared<LoweringCache>()) {}

Result<GpuDevice> RunSession::State::device(const std::stop_token& stop, bool ask_again) {
  if (!has_worker) {
    return std::unexpected(
        Diagnostic{.severity = Severity::Unavailable, .code = "no-gpu", .message = "no GPU is in use"});
  }
  {
    const std::scoped_lock lock(mutex_);
    if (device_ && (device_->has_value() || !ask_again)) return *device_;
  }
  Result<GpuDevice> found = gpu.device(stop);
  const std::scoped_lock lock(mutex_);
  if (found || !stop.stop_requested()) device_ = found;
  return found;
}

void RunSession::State::switch_worker(std::vector<std::string> worker_command) {
  has_worker = !worker_command.empty();
  gpu.switch_to(std::move(worker_command));
  const std::scoped_lock lock(mutex_);
  device_.reset();
}

RunSession::RunSession(std::vector<std::string> worker_command)
    : state_(std::make_unique<State>(std::move(worker_command), nullptr)) {}
RunSession::RunSession(std::vector<std::string> worker_command, RunSession& first)
    : state_(std::make_unique<State>(std::move(worker_command), first.state_.get())) {}
RunSession::~RunSession() = default;

void RunSession::switch_worker(std::vector<std::string> worker_command) {
  state_->switch_worker(std::move(worker_command));
}
Gpu& RunSession::gpu() { return state_->gpu; }
AnalysisCache& RunSession::analysis_cache() { return state_->analysed; }
CompileCache& RunSession::compile_cache() { return state_->compiled; }

const std::shared_ptr<LoweringCache>& RunSession::lowering_cache() { return state_->lowered; }

Compilation RunSession::compile(Schedule schedule, Target target, const Progress& progress) {
  return {std::move(schedule), std::move(target), state_->lowered, progress};
}

Target RunSession::preferred_target(const std::stop_token& stop) {
  const Result<GpuDevice> device = state_->device(stop);
  return device ? with_calibration(device->target).value_or(device->target)
                : state_->gpu.card_with_old_driver().value_or(default_target());
}

Target RunSession::target_for(const std::optional<Target>& chosen, const std::stop_token& stop) {
  if (chosen && !chosen->is_typical) return *chosen;
  const Target present = preferred_target(stop);
  return chosen ? fitted_to_card(*chosen, present) : present;
}

Result<Target> RunSession::target_named(std::string_view arch) {
  if (arch.empty()) return with_calibration(preferred_target());
  Result<Target> found = find_target(arch);
  if (found) return target_for(*found);
  const Target present = preferred_target();
  return present.is_called(arch) ? present : found;
}

}  // namespace fusescope
