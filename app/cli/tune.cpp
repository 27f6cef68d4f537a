// fusescope tune
#include "tune/tune.h"

#include <algorithm>
#include <cstdio>
#include <filesystem>
#include <utility>

#include "base/text.h"
#include "cli/interrupt.h"
#include "cli/model_commands.h"
#include "cli/overwriting.h"
#include "cli/run_report.h"
#include "cli/source.h"
#include "cli/terminal.h"
#include "cli/tune_report.h"
#include "driver/runners.h"
#include "formats/step_notes.h"
#include "fusion/text.h"
#include "schedule/step.h"
#include "tune/remembered.h"

namespace fusescope::cli {
namespace {

void read_shard(const std::string& text, TuneOptions& options) {
  if (text.empty()) return;
  const size_t slash = text.find('/');
  const int64_t shard = parse_integer(text.substr(0, slash)).value_or(0);
  const int64_t shards = slash == std::string::npos ? 0 : parse_integer(text.substr(slash + 1)).value_or(0);
  if (shard < 1 || shard > shards || !std::in_range<int>(shards)) {
    fail({.code = "bad-argument",
          .message = "write I/N, with I from 1 to N, such as `--shard 2/8`",
          .place = {.path = cat("--shard ", text)}});
  }
  options.shard = static_cast<int>(shard) - 1;
  options.shards = static_cast<int>(shards);
}

std::vector<Source> load_sources(const TuneCommand& command, RunSession& session) {
  if (command.files.size() > 1 && !command.merge)
    fail(
        {.code = "bad-argument", .message = "`tune` takes one file; `--merge` picks the fastest of several"});
  std::vector<Source> sources;
  for (const std::string& file : command.files) {
    SourceOptions options = command.source;
    options.file = file;
    sources.push_back(load_source(options, session, HandEdit::Ignore));
    if (to_text(sources.back().file.fusion) == to_text(sources.front().file.fusion)) continue;
    fail({.code = "other-fusion",
          .message = cat("its fusion or sizes differ from those of `", command.files.front(),
                         "`, so their times do not compare"),
          .place = {.file = file}});
  }
  return sources;
}

NotedSteps noted_steps_of(const TuneCommand& command, const Source& source) {
  if (source.schedule.steps.empty())
    return or_fail(auto_schedule(source.schedule, source.target, {.exact = command.source.exact})).steps;
  return noted_steps(source);
}

/// For a machine with no GPU, such as a cluster's login node.
TuneReport merge_recorded(const TuneCommand& command, std::span<const Source> sources) {
  TuneReport report;
  for (size_t at = 0; at < sources.size(); ++at) {
    const std::optional<RecordedTime> recorded = recorded_time(sources[at].file);
    if (!recorded || (at > 0 && recorded->card != report.card)) {
      fail({.severity = Severity::Unavailable,
            .code = "no-gpu",
            .message =
                cat(recorded ? cat("it was timed on ", recorded->card, " and the first file on ", report.card)
                             : "it holds no time for its present sizes and steps",
                    ", and there is no GPU to time it here"),
            .place = {.file = command.files[at]}});
    }
    const Tuned tuned{
        noted_steps_of(command, sources[at]), {cat("of `", command.files[at], '`')}, {recorded->time_us}};
    if (at == 0) report = {.card = recorded->card, .start = {tuned.steps, {}, tuned.score}};
    if (tuned.score.time_us < report.winner().score.time_us) report.best = {tuned};
  }
  report.failures.push_back(
      {.severity = Severity::Note,
       .code = "recorded-times",
       .message = "there is no GPU here, so the times that the files record are compared"});
  return report;
}

/// Tells of each new best and writes it at once, so that a job that is killed leaves its result.
class Watcher {
 public:
  Watcher(FusionOutput& output, const FusionFile& file) : output_(output), file_(file) {}

  void operator()(const TuneReport& report) {
    constexpr double longest_silence = 5;
    const double best_us = report.winner().score.time_us;
    const bool is_news = std::exchange(best_us_, best_us) != best_us;
    if (!is_news && report.seconds < told_at_ + longest_silence) return;
    told_at_ = report.seconds;
    const std::string line = cat(fixed(report.seconds, 1), " s, ", report.timed.size(), " timed: ",
                                 report.best.empty() ? cat("the start takes ", microseconds(best_us))
                                                     : gain_text(report, report.winner()),
                                 '\n');
    std::fputs(line.c_str(), stderr);
    try {
      if (is_news) output_.write(tuned_file(file_, report));
    } catch (const Failure&) {
      // There is no use in going on. The cause is told when the final result is written.
      ending.request_stop();
    }
  }

  std::stop_source ending;

 private:
  FusionOutput& output_;
  const FusionFile& file_;
  double best_us_ = -1;
  double told_at_ = 0;
};

TuneReport search(const TuneCommand& command, std::span<const Source> sources, TuneOptions options,
                  std::span<RunSession* const> sessions, FusionOutput& output) {
  const Source& first = sources.front();
  GpuEvaluators evaluators;
  for (RunSession* const session : sessions) evaluators.add(*session, first.target, command.device.seed);
  if (Result<std::string> card = evaluators.all().front()->name(options.stop); !card) {
    if (card.error().code != "no-gpu") fail(card.error());
    if (command.merge) return merge_recorded(command, sources);
    card.error().notes = {"Tune needs a GPU to measure times", "`--auto` writes a good schedule without one"};
    fail(card.error());
  }
  options.searches = !command.merge;
  for (size_t at = 1; at < sources.size(); ++at)
    options.rivals.push_back({noted_steps_of(command, sources[at]), {cat("of `", command.files[at], '`')}});
  Watcher watcher(output, first.file);
  const std::stop_callback forward(options.stop, [&] { watcher.ending.request_stop(); });
  options.stop = watcher.ending.get_token();
  if (!command.merge) options.progress = std::ref(watcher);
  return or_fail(
      tune(first.schedule.fusion, noted_steps_of(command, first), first.target, evaluators.all(), options));
}

}  // namespace

int execute(const TuneCommand& command) {
  const Interrupt interrupt;
  std::error_code ignored;
  if (command.files.size() > 1 || !std::filesystem::is_directory(command.files.front(), ignored))
    return tune_file(command, interrupt.token());
  TuneOptions options;
  read_shard(command.shard, options);
  return tune_folder(command, options.shard, options.shards, interrupt.token());
}

int tune_file(const TuneCommand& command, const std::stop_token& stop) try {
  TuneOptions options{.seconds = command.seconds.value_or(default_tune_seconds),
                      .time_limit_seconds = command.device.time_limit_seconds,

                      .compilers = command.compilers,
                      .stop = stop};
  read_shard(command.shard, options);
  if (command.output.empty()) fail({.code = "bad-argument", .message = "`-o` needs the name of a file"});
  FusionOutput output(command.files, command.output, command.force);
  RunSession local;
  Runners runners = reach_all(command.device.runners, local, options.stop);
  if (runners.sessions.empty() && !runners.failures.empty()) throw Failure{std::move(runners.failures)};
  for (Diagnostic& failure : runners.failures) failure.severity = Severity::Note;
  std::vector<RunSession*> sessions;
  sessions.reserve(runners.sessions.size());
  for (const auto& session : runners.sessions) sessions.push_back(session.get());
  if (sessions.empty()) sessions.push_back(&local);
  const std::vector<Source> sources = load_sources(command, *sessions.front());
  output.check(sources.front().file);
  if (!sources.front().schedule.steps.empty()) lower_launchable(sources.front());
  TuneReport report = search(command, sources, std::move(options), sessions, output);
  report.failures.insert(report.failures.begin(), runners.failures.begin(), runners.failures.end());
  output.write(tuned_file(sources.front().file, report));
  if (Result<int> kept =
          remember(tuned_folder(), sources.front().schedule.fusion, sources.front().target, report);
      !kept) {
    report.failures.push_back(
        {.severity = Severity::Note,
         .code = "not-remembered",
         .message = cat("the result is not remembered for `--tuned`: ", kept.error().message)});
  }
  tell(report.failures);
  print(command.json ? report_json(&report, report.failures) : report_text(report));
  return 0;
} catch (const Failure& failure) {
  if (command.json) print(report_json(nullptr, failure.why));
  // Being stopped before the start is timed is only a Note, and leaves no result.
  return std::max(tell(failure.why), 1);
}

}  // namespace fusescope::cli
