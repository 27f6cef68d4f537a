// fusescope reduce
#include <algorithm>
#include <chrono>

#include <nlohmann/json.hpp>

#include "base/text.h"
#include "cli/interrupt.h"
#include "cli/overwriting.h"
#include "cli/run_report.h"
#include "cli/source.h"
#include "cli/terminal.h"
#include "debug/shrink.h"
#include "driver/sizing.h"
#include "schedule/step.h"

namespace fusescope::cli {
namespace {

constexpr int most_attempts = 100'000;

/// Reads the file even where one of its steps meets a bug, which is a failure to reduce like any other.
std::pair<Specimen, Target> load_specimen(const SourceOptions& options, RunSession& session) {
  try {
    Source source = load_source(options, session);
    return {{std::move(source.file.fusion), std::move(source.file.schedule)}, std::move(source.target)};
  } catch (const Failure& failure) {
    if (failure.why.front().severity != Severity::Bug || options.automatic || options.finish) throw;
  }
  FusionFile file = or_fail(load_fusion_file(options.file));
  for (const std::string& assignment : options.sizes) {
    const auto [name, value] = parse_size(assignment);
    file.fusion = or_fail(with_size(std::move(file.fusion), name, value));
  }
  take_step_flags(file, options);
  return {{std::move(file.fusion), std::move(file.schedule)}, or_fail(session.target_named(options.arch))};
}

const Diagnostic* first_trouble(const RunReport& report) {
  const auto found = std::ranges::find_if(
      report.diagnostics, [](const Diagnostic& each) { return each.severity != Severity::Note; });
  return found == report.diagnostics.end() ? nullptr : &*found;
}

struct Trials {
  Target target;
  RunOptions options;
  RunSession& session;

  [[nodiscard]] RunReport run(const Specimen& specimen) const {
    const Result<Applied> applied =
        apply_steps(unscheduled(std::make_shared<const Fusion>(specimen.fusion)), specimen.steps);
    if (!applied) return {.diagnostics = {applied.error()}};
    return fusescope::run(applied->schedule, target, options, session);
  }
};

std::string size_text(const Specimen& specimen) {
  int64_t elements = 0;
  for (const Tensor& tensor : specimen.fusion.tensors)
    elements = std::max(elements, element_count(evaluate(tensor.shape, specimen.fusion.size_values())));
  return cat(count_of(std::ssize(specimen.fusion.ops), "op"), ", ",
             count_of(std::ssize(specimen.steps), "step"), " and tensors of up to ",
             count_of(elements, "element"));
}

}  // namespace

int execute(const ReduceCommand& command) {
  refuse_to_replace(command.source.file, command.output);
  const Interrupt interrupt;
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::duration<double>(command.seconds);
  RunSession session;
  use_runner(session, command.device, interrupt.token());
  auto [specimen, target] = load_specimen(command.source, session);
  Trials trials{std::move(target), run_options(command.device), session};
  if (trials.options.device == Device::Reference)
    fail({.code = "bad-argument", .message = "the reference cannot test a schedule; use auto, gpu or sim"});
  trials.options.time = false;
  trials.options.progress = terminal_progress(interrupt.token());

  const RunReport first = trials.run(specimen);
  if (first.ok) {
    fail({.code = "nothing-to-reduce",
          .message = cat(first.is_right() ? "it passes its check " : "no fault shows ", where_it_ran(first),
                         ", so there is nothing to reduce"),
          .place = {.file = command.source.file}});
  }
  if (first.cancelled) return 1;
  Diagnostic failure = *first_trouble(first);
  if ((failure.severity != Severity::Fault && failure.severity != Severity::Bug) ||
      failure.code == "gpu-time-limit") {
    failure.notes.emplace_back("`reduce` needs wrong values, a race, a bad access or a bug in fusescope");
    fail(std::move(failure));
  }
  const std::string before = size_text(specimen);
  if (first.reduced_sizes) specimen.fusion = resized_for_test(specimen.fusion, first.sizes).value();
  if (first.device != Device::Auto && !first.sampled) trials.options.device = first.device;
  // NVRTC would be most of the time.
  trials.options.compile = failure.severity == Severity::Bug;

  std::stop_source done;
  const auto fails_alike = [&](const Specimen& tried) {
    const RunReport report = trials.run(tried);
    if (interrupt.token().stop_requested() || std::chrono::steady_clock::now() > deadline)
      done.request_stop();
    const Diagnostic* const found = first_trouble(report);
    if (found == nullptr || found->code != failure.code) return false;
    failure = *found;
    return true;
  };
  specimen = shrink(std::move(specimen), fails_alike, most_attempts, done.get_token());

  const std::string flags =
      cat("--device ", name_of(trials.options.device), " --arch ", trials.target.name,
          command.device.seed == 0 ? "" : " --seed " + std::to_string(command.device.seed),
          trials.options.data == Data::Plain ? "" : cat(" --data ", data_names[trials.options.data]),
          command.device.repeats == 0 ? "" : cat(" --repeats ", command.device.repeats));
  const nlohmann::json description =
      cat("`fusescope run FILE ", flags, "` fails: ", failure.message, " [", failure.code, ']');
  const FusionFile file{
      .fusion = specimen.fusion,
      .schedule = specimen.steps,
      .extra = {{"description", description.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace)}}};
  print_or_write(command.output, to_json(file));
  tell(std::array{
      Diagnostic{.severity = Severity::Note,
                 .code = "reduced",
                 .message = cat(done.stop_requested() ? "stopped early, having gone from " : "from ", before,
                                " to ", size_text(specimen)),
                 .notes = {description.get<std::string>()}}});
  return 0;
}

}  // namespace fusescope::cli
