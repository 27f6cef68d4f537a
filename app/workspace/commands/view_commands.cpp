// Commands that change what is shown, and leave the document as it is.
#include <algorithm>

#include "workspace/commands/words.h"
#include "workspace/session.h"
#include "workspace/views/select.h"
#include "workspace/views/suggest.h"

namespace fusescope {
namespace {

Result<void> compare_nodes(Session& session, const Arguments& arguments) {
  const History& history = session.document.history;
  if (arguments.empty()) {
    session.requests.comparison.reset();
    return {};
  }
  const Result<NodeId> left = history.find(arguments[0]);
  const Result<NodeId> right = history.find(arguments.size() > 1 ? arguments[1] : "current");
  if (!left || !right) return std::unexpected((left ? right : left).error());
  session.requests.comparison = {*left, *right};
  return {};
}

Result<void> show_code(Session& session, const Arguments& arguments) {
  const CodeKind kind = code_kind_named(arguments[0]).value();
  if (arguments.size() > 1) {
    if (kind != CodeKind::Pass)
      return bad_command("extra-argument", "only `show pass` takes the name of a pass");
    const Result<size_t> known = choose(arguments[1], session.shown.analysis->passes, "pass");
    if (!known) return std::unexpected(known.error());
    if (std::exchange(session.requests.pass, arguments[1]) != arguments[1]) {
      session.shown.code[index_of(kind)] = nullptr;
      if (session.shown.selection.view == kind) session.shown.selection = {};
    }
  }
  session.requests.code = kind;
  return {};
}

Result<void> set_focus(Session& session, const Arguments& arguments) {
  const std::string& word = arguments[0];
  const int64_t radius = parse_integer(word).value_or(0);
  if (word != "auto" && word != "all" && radius < 1) {
    return bad_command("bad-radius",
                       cat("`", word, "` is not a radius; write `auto`, `all` or a number from 1"));
  }
  if (arguments.size() > 1) {
    if (const Result<TensorId> centre = session.find_tensor(arguments[1]); !centre)
      return std::unexpected(centre.error());
  }
  session.requests.focus_centre = arguments.size() > 1 ? arguments[1] : "";
  session.shown.graph_options.focus.radius = word == "auto" ? viz::Focus::automatic
                                             : word == "all"
                                                 ? viz::Focus::everything
                                                 : static_cast<int>(std::min<int64_t>(radius, 1'000'000));
  return {};
}

std::string suggestions_text(const Suggestions& suggestions) {
  return join(suggestions.steps, "\n", [](const SuggestedStep& each) {
    return each.refusal ? cat("  ", each.step, "   refused: ", each.refusal->message) : "  " + each.step;
  });
}

Result<void> suggest(Session& session, const Arguments& arguments) {
  session.jobs.cancel(JobKind::Suggest);
  session.shown.suggestions = nullptr;
  if (arguments.empty()) return {};
  const Result<TensorId> tensor = session.find_tensor(arguments[0]);
  if (!tensor) return std::unexpected(tensor.error());
  const Result<int> position =
      arguments.size() > 1 ? loop_position(session.schedule(), *tensor, arguments[1]) : -1;
  if (!position) return std::unexpected(position.error());
  session.jobs.start(
      JobKind::Suggest, "Trying steps",
      [&session, typed = session.typed, schedule = session.shown.analysis->schedule,
       target = session.target(), tensor = *tensor, position = *position](const JobContext& job) {
        job.deliver([&session, typed,
                     found = std::make_shared<const Suggestions>(
                         suggest_steps(*schedule, target, tensor, position))] {
          session.shown.suggestions = found;
          if (typed) session.say(suggestions_text(*found));
        });
      });
  return {};
}

void tell_preview(Session& session, const Preview& preview) {
  if (preview.refusal) return session.tell(*preview.refusal);
  if (preview.tensors.empty()) session.say("It would change no tensor.");
  for (const TensorRow& row : preview.tensors) {
    const auto chip = [](const AxisChip& axis) {
      return cat("[", name_of(axis.loop.parallel), " ", axis.name, ": ", axis.extent, "]");
    };
    session.say(cat("  ", row.name, " ", join(row.axes, "", chip), "  ",
                    row.folded ? "folded" : name_of(row.plan.memory)));
  }
  for (const Diagnostic& problem : preview.problems) session.tell(problem);
}

void start_preview(Session& session, const Arguments& arguments) {
  session.jobs.cancel(JobKind::Preview);
  session.shown.preview = nullptr;
  if (arguments.empty()) return;
  session.jobs.start(
      JobKind::Preview, "Previewing",
      [&session, typed = session.typed, step = arguments[0],
       before = session.compilation_of(session.document.history.current)](const JobContext& job) {
        job.deliver(
            [&session, typed, preview = std::make_shared<const Preview>(preview_step(*before, step))] {
              session.shown.preview = preview;
              if (typed) tell_preview(session, *preview);
            });
      });
}

}  // namespace

Result<void> run_view_command(Session& session, const Command& command) {
  // These commands name what is shown, so it must be of the current node.
  refresh_analysis(session);
  if (command.action == Action::Select) refresh_dependences(session);
  const Arguments& arguments = command.arguments;
  Snapshot& shown = session.shown;
  switch (command.action) {
    case Action::Compare: return compare_nodes(session, arguments);
    case Action::Select:
      return parse_selection(shown, session.document.history, arguments)
          .transform([&](const Selection& selection) { shown.selection = selection; });
    case Action::Show: return show_code(session, arguments);
    case Action::Focus: return set_focus(session, arguments);
    case Action::Suggest: return suggest(session, arguments);
    case Action::Mapping: shown.graph_options.mapping = mapping_names.find(arguments[0]).value(); break;
    case Action::Collapse: shown.graph_options.collapse = arguments[0] == "on"; break;
    default: start_preview(session, arguments);
  }
  return {};
}

}  // namespace fusescope
