// Tune as a job. Each new best is handed over as it is found, so that cancelling loses none.
#include <algorithm>

#include "driver/runners.h"
#include "driver/session.h"
#include "workspace/commands/words.h"
#include "workspace/jobs/measure.h"
#include "workspace/session.h"
#include "workspace/views/tuning_view.h"

namespace fusescope {
namespace {

void show_progress(Session& session, TuneReport report) {
  auto view = std::make_shared<TuningView>(*session.shown.tuning);
  view->report = std::move(report);
  session.shown.tuning = std::move(view);
}

/// What the job needs, taken while on the owner's thread.
struct Request {
  std::shared_ptr<const Schedule> start;
  NotedSteps steps;
  std::optional<Target> chosen;
  std::vector<std::string> runners;
  AutoOptions automatic;
  TuneOptions options;
};

Result<TuneReport> search_from(Session& session, Request request, const JobContext& job) {
  auto& [start, steps, chosen, runners, automatic_options, options] = request;
  Result<GpuDevice> gpu = session.runs.state().device(job.stop);
  if (!gpu) {
    gpu.error().notes = {"Tune needs a GPU to measure times; Auto works without one"};
    return std::unexpected(std::move(gpu.error()));
  }
  const Target target = session.runs.target_for(chosen, job.stop);
  if (steps.empty()) {
    Result<AutoSchedule> automatic = auto_schedule(*start, target, automatic_options);
    if (!automatic) return std::unexpected(std::move(automatic.error()));
    steps = std::move(automatic->steps);
  }
  options.stop = job.stop;
  Progress::Task task(job.progress, "timing the first schedule");
  options.progress = [&session, &job, &task, budget = options.seconds](const TuneReport& report) {
    task.describe(cat(duration_text(report.winner().score.time_us), " after ", report.timed.size()),
                  std::min(report.seconds / budget, 1.0));
    job.deliver([&session, report] { show_progress(session, report); });
  };
  // The first runner is the session's own.
  Runners others = reach_all(std::span(runners).subspan(runners.empty() ? 0 : 1), session.runs, job.stop);
  for (Diagnostic& failure : others.failures) {
    failure.severity = Severity::Note;
    job.deliver([&session, failure] { session.tell(failure); });
  }
  GpuEvaluators evaluators;
  evaluators.add(session.runs, target);
  for (const auto& other : others.sessions) evaluators.add(*other, target);
  return tune(start->fusion, steps, target, evaluators.all(), options);
}

NodeId add_result(Session& session, const Tuned& tuned) {
  ensure(add_noted_steps(session, start_node, tuned.steps).has_value(),
         "Tune's steps apply to the fusion that it had");
  const NodeId node = session.document.history.current;
  if (std::optional<Timing> timing = timing_of(*tuned.score.run, *session.document.fusion)) {
    timing->subject = session.replay[node].subject_text();
    session.document.timings[node] = std::make_shared<const Timing>(std::move(*timing));
  }
  return node;
}

void name_result(History& history, NodeId node) {
  std::string& name = history.nodes.at(node).name;
  for (int number = 1; name.empty(); ++number) {
    if (!std::ranges::contains(history.names(), cat("tuned", number))) name = cat("tuned", number);
  }
}

std::string outcome_text(const TuningView& view, const History& history) {
  const TuneReport& report = view.report;
  const double start_us = report.start.score.time_us;
  const std::string tried = cat("Tune timed ", count_of(std::ssize(report.timed), "schedule"));
  if (report.best.empty()) return cat(tried, ", and none beat the start's ", duration_text(start_us), '.');
  const double best_us = report.winner().score.time_us;
  return cat(tried, ". The best, `", history.nodes.at(view.best_nodes.front()).name, "`, takes ",
             duration_text(best_us), " against ", duration_text(start_us),
             report.rounds > 0 ? "." : "; each was timed only once.");
}

}  // namespace

NotedSteps current_steps(const Session& session) {
  const History& history = session.document.history;
  NotedSteps steps;
  for (const NodeId node : history.path_to(history.current)) {
    if (!session.replay[node].refusal)
      steps.push_back({session.replay[node].schedule->steps.back(), history.nodes.at(node).note});
  }
  return steps;
}

Result<void> start_tuning(Session& session, const Arguments& arguments) {
  if (session.jobs.is_running(JobKind::Tune))
    return bad_command("already-tuning", "Tune is running already; `cancel` ends it and keeps its best");
  if (session.document.fusion->outputs.empty())
    return bad_command("no-output", "the fusion has no output yet");
  const TuneOptions options{
      .seconds = arguments.empty() ? default_tune_seconds : static_cast<double>(*parse_integer(arguments[0])),
      .time_limit_seconds = session.options.time_limit_seconds};
  const AutoOptions automatic{.exact = std::ranges::contains(arguments, "exact")};
  if (arguments.size() > 1 && !automatic.exact)
    return bad_command("extra-argument",
                       cat("only `exact` may follow the seconds, not `", arguments[1], "`"));
  if (options.seconds < 1 || options.seconds > 1e7)
    return bad_command("bad-budget", "Tune takes a budget of 1 to 10000000 seconds");
  session.shown.tuning = std::make_shared<const TuningView>(session.document.history.current,
                                                            session.replay[start_node].key, options.seconds);
  const Request request{session.replay[start_node].schedule,
                        current_steps(session),
                        session.chosen_target,
                        session.shown.gpu.runners,
                        automatic,
                        options};
  session.jobs.start(JobKind::Tune, "Tuning", [&session, request](const JobContext& job) {
    job.deliver([&session, found = search_from(session, request, job)] {
      if (found) show_progress(session, *found);
      end_tuning(session);
      if (!found) session.fail(found.error());
    });
  });
  return {};
}

void end_tuning(Session& session) {
  if (!session.shown.tuning || !session.shown.tuning->running) return;
  const auto view = std::make_shared<TuningView>(*std::exchange(session.shown.tuning, nullptr));
  const TuneReport& report = view->report;
  if (report.timed.empty()) return;
  view->running = false;
  session.shown.tuning = view;
  for (const Diagnostic& failure : report.failures) session.tell(failure);
  if (session.replay[start_node].key != view->subject)
    return session.say("Tune's results were left out, since the fusion or its sizes changed meanwhile.");

  History& history = session.document.history;
  const NodeId stood = history.current;
  view->start_node = add_result(session, report.start);
  // The last branch is the one that History draws straight on.
  view->best_nodes.resize(report.best.size());
  for (size_t at = report.best.size(); at-- > 0;) view->best_nodes[at] = add_result(session, report.best[at]);
  for (const NodeId node : view->best_nodes) name_result(history, node);
  if (stood != view->from) session.go_to(stood);
  session.say(outcome_text(*view, history));
  if (const auto& check = report.winner().check; check && check->verdict != CheckVerdict::Right)
    session.say(cat("Its results are not checked: ", check->text, '.'));
}

}  // namespace fusescope
