#include "tune/evaluator.h"

#include <algorithm>

#include "driver/session.h"
#include "schedule/step.h"

namespace fusescope {
namespace {

Result<RunReport> unless_failed(RunReport report) {
  if (report.ok) return report;
  const auto grave = std::ranges::find_if(
      report.diagnostics, [](const Diagnostic& each) { return each.severity != Severity::Note; });
  return std::unexpected(grave == report.diagnostics.end() ? cancelled() : std::move(*grave));
}

class GpuEvaluator final : public ScheduleEvaluator {
 public:
  GpuEvaluator(RunSession& session, Target target, uint64_t seed)
      : session_(session), target_(std::move(target)), seed_(seed) {}

  Result<std::string> name(const std::stop_token& stop) override {
    return session_.state().device(stop, true).transform([](const GpuDevice& gpu) {
      return gpu.target.card;
    });
  }

  Result<void> prepare(const Candidate& candidate, const std::stop_token& stop) override {
    return session_.compile_cache()
        .compile(print_cuda(candidate.program, target_), target_, stop)
        .transform([](const auto&) {});
  }

  Result<Score> time(const Candidate& candidate, const Allowance& allowance) override {
    return launch(candidate, allowance, false).transform([](RunReport report) {
      const double time_us = report.timing ? report.timing->median_us : 0;
      return Score{time_us, std::make_shared<const RunReport>(std::move(report))};
    });
  }

  Result<CheckSummary> check(const Candidate& candidate, const Allowance& allowance) override {
    return launch(candidate, allowance, true).transform([](const RunReport& report) {
      return report.check.value();
    });
  }

 private:
  Result<RunReport> launch(const Candidate& candidate, const Allowance& allowance, bool checks) {
    return unless_failed(run_program(candidate.program, candidate.schedule.fusion, target_,
                                     {.device = Device::Gpu,
                                      .seed = seed_,
                                      .adds_hard_data = false,
                                      .time_limit_seconds = allowance.limit_seconds,
                                      .time = !checks,
                                      .timing_seconds = allowance.timing_seconds,
                                      .check = checks,
                                      .progress = allowance.stop},
                                     session_));
  }

  RunSession& session_;
  Target target_;
  uint64_t seed_;
};

}  // namespace

Result<Candidate> make_candidate(const Schedule& start, const NotedSteps& steps, const Target& target,
                                 LoweringCache* cache) {
  Result<Applied> applied = apply_steps(start, bare_steps(steps));
  if (!applied) return std::unexpected(std::move(applied.error()));
  return lower_launchable(applied->schedule, target, {.cache = cache}).transform([&](Lowered lowered) {
    std::string cuda = print_cuda(lowered.program, target).listing.text;
    return Candidate{steps, std::move(applied->schedule), std::move(lowered.program), std::move(cuda)};
  });
}

void GpuEvaluators::add(RunSession& session, const Target& target, uint64_t seed) {
  pointers_.push_back(owned_.emplace_back(gpu_evaluator(session, target, seed)).get());
}

std::unique_ptr<ScheduleEvaluator> gpu_evaluator(RunSession& session, const Target& target, uint64_t seed) {
  return std::make_unique<GpuEvaluator>(session, target, seed);
}

}  // namespace fusescope
