#include "tune/calibrate.h"

#include <chrono>

#include "analysis/cost/fit.h"
#include "base/failure.h"
#include "base/hash.h"
#include "base/text.h"
#include "driver/compiled_estimate.h"
#include "fusion/text.h"
#include "schedule/step.h"
#include "tune/restructurings.h"

namespace fusescope {
namespace {

constexpr size_t fewest_timed = 24;
constexpr size_t one_judged_in = 4;

/// Between them they are bound by each part of a GPU.
constexpr std::array<std::string_view, 11> fusions = {
    "input x f32[4096, 4096]; input b f32[4096]; y = add(x, b); output y",
    "input x bf16[4096, 4096]; a = erf(x); b = tanh(a); y = mul(b, x); output y",
    "input x bf16[4096, 4096]; m = max(x, axes=[1], keepdim=true); d = sub(x, m); e = exp(d);"
    "s = sum(e, axes=[1], keepdim=true); y = div(e, s); output y",
    "input x f32[16384, 1024]; y = sum(x, axes=[0]); output y",
    "input x f32[64, 2048]; v, m = var_mean(x, axes=[1], keepdim=true); d = sub(x, m); y = div(d, v); output "
    "y",
    "input x f32[4096, 4096]; t = permute(x, axes=[1, 0]); y = neg(t); output y",
    "input x bf16[32, 96, 4096]; m = mean(x, axes=[1], keepdim=true); y = sub(x, m); output y",
    "input x f32[16, 1024, 1024]; y = cumsum(x, axis=1); output y",
    "input x f32[4096, 4096]; w = gather_window(x, window=[3, 3]); y = max(w, axes=[2, 3]); output y",
    "input a f32[1024, 1024]; input b f32[1024, 1024]; y = matmul(a, b); output y",
    "input a f16[4096, 2048]; input b f16[4096, 2048]; y = linear(a, b); output y"};

/// Draws schedules of one fusion: Auto's own first, and then each with one or two changes.
class Subject {
 public:
  Subject(std::string_view text, const Target& target)
      : start_(unscheduled(std::make_shared<const Fusion>(or_fail(parse_fusion_text(lines_from(text)))))),
        target_(target) {
    steps_ = or_fail(write_lineage(lineage_, start_, target, {}));
  }

  Result<Candidate> draw(uint64_t turn) const {
    NotedSteps steps = steps_;
    if (const std::vector<Variation> others = restructurings_of(lineage_); turn % 3 == 1 && !others.empty()) {
      Lineage other = *others[hash_mix(turn, 1) % others.size()].rewritten;
      steps = write_lineage(other, start_, target_, {}).value_or(steps);
    }
    if (turn > 1) {
      const std::vector<Variation> changes = variations_of(start_, steps, target_);
      steps = changes[hash_mix(turn, 2) % changes.size()].applied_to(steps);
    }
    return make_candidate(start_, steps, target_);
  }

 private:
  static std::string lines_from(std::string_view text) {
    std::string lines(text);
    std::ranges::replace(lines, ';', '\n');
    return lines;
  }

  Schedule start_;
  const Target& target_;
  Lineage lineage_;
  NotedSteps steps_;
};

estimate::TimedWork timed_work(const Candidate& candidate, const Score& score, const Target& target) {
  std::vector<std::optional<RegisterUse>> registers(candidate.program.kernels.size());
  for (size_t k = 0; score.run && k < registers.size(); ++k)
    registers[k] = score.run->kernels[k].resources.transform(register_use);
  return {
      estimate::count_work(candidate.program, candidate.schedule.fusion->size_values(), target, {registers}),
      score.time_us, estimate::card_of(target)};
}

std::vector<estimate::TimedWork> time_schedules(const Target& target, ScheduleEvaluator& evaluator,
                                                double seconds, const Progress& progress) {
  constexpr uint64_t most_turns = 60;
  std::vector<Subject> subjects;
  subjects.reserve(std::size(fusions));
  for (const std::string_view text : fusions) subjects.emplace_back(text, target);
  const auto began = std::chrono::steady_clock::now();
  Progress::Task task(progress, "timing schedules");
  std::vector<estimate::TimedWork> timed;
  for (uint64_t drawn = 0; drawn < most_turns * subjects.size(); ++drawn) {
    const double share =
        std::chrono::duration<double>(std::chrono::steady_clock::now() - began).count() / seconds;
    if (progress.cancelled()) fail(cancelled());
    if (share >= 1 && timed.size() >= fewest_timed) break;
    task.describe(cat(timed.size(), " timed"), std::min(share, 1.0));
    const Result<Candidate> candidate = subjects[drawn % subjects.size()].draw(drawn / subjects.size());
    if (!candidate) continue;
    const Result<Score> score =
        evaluator.time(*candidate, {.limit_seconds = 2, .timing_seconds = 0.05, .stop = progress.stop()});
    if (!score && score.error().severity == Severity::Unavailable) fail(score.error());
    if (score) timed.push_back(timed_work(*candidate, *score, target));
  }
  if (timed.size() < fewest_timed)
    fail({.severity = Severity::Unavailable,
          .code = "too-few-times",
          .message = "the GPU ran too few of the schedules to fit to"});
  return timed;
}

}  // namespace

Result<Calibration> calibrate(Target target, ScheduleEvaluator& evaluator, double seconds,
                              const Progress& progress) try {
  target.calibration.clear();
  std::vector<estimate::TimedWork> fitted;
  std::vector<estimate::TimedWork> judged;
  for (estimate::TimedWork& one : time_schedules(target, evaluator, seconds, progress))
    ((fitted.size() + judged.size() + 1) % one_judged_in == 0 ? judged : fitted).push_back(std::move(one));
  const estimate::Constants best = estimate::fit_constants(fitted);
  Calibration result{.target = target,
                     .fitted = static_cast<int>(fitted.size()),
                     .judged = static_cast<int>(judged.size()),
                     .error_before = estimate::relative_errors(judged, {})[judged.size() / 2],
                     .error_after = estimate::relative_errors(judged, best)[judged.size() / 2]};
  for (const auto& [name, member] : estimate::named_constants())
    result.target.calibration.emplace_back(name, best.*member);
  return result;
} catch (const Failure& failure) {
  return std::unexpected(failure.why.front());
}

}  // namespace fusescope
