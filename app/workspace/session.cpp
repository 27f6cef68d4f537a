#include "workspace/session.h"
#include "base/enum_table.h"
#include "workspace/views/access_view.h"

#include <algorithm>
#include <chrono>

#include "base/hash.h"
#include "workspace/commands/words.h"
#include "workspace/document/given_inputs.h"
#include "workspace/views/debugger_view.h"
#include "workspace/views/knobs_view.h"
#include "workspace/views/next_view.h"
#include "workspace/views/numerics_view.h"
#include "workspace/views/picture_view.h"
#include "workspace/views/what_if.h"

namespace fusescope {
namespace {

constexpr size_t most_console_entries = 1000;
constexpr size_t most_remembered_lines = 500;
constexpr size_t most_compilations = 8;

Result<void> run_console_command(Session& session, const Command& command) {
  const Arguments& arguments = command.arguments;
  Settings& settings = session.settings;
  if (command.action == Action::Help) {
    return help_text(arguments.empty() ? "" : arguments[0]).transform([&](std::string text) {
      session.say(std::move(text));
    });
  }
  if (command.action == Action::Clear) {
    session.shown.console = std::make_shared<const std::vector<ConsoleEntry>>();
    return {};
  }
  if (command.action == Action::SetTheme) {
    const bool light = arguments.empty() ? settings.theme == Theme::Dark : arguments[0] == "light";
    settings.theme = light ? Theme::Light : Theme::Dark;
  } else {
    settings.values[arguments[0]] = arguments[1];
  }
  session.settings_changed = true;
  return {};
}

struct CommandHandler {
  Result<void> (*run)(Session&, const Command&) = nullptr;
  bool needs_fusion = false;  ///< And so is refused for a `.loops` file.
};

constexpr EnumTable<CommandGroup, CommandHandler> command_handlers = {{
    {CommandGroup::File, {run_file_command}},
    {CommandGroup::Edit, {run_edit_command, true}},
    {CommandGroup::HandEdit, {run_hand_edit_command, true}},
    {CommandGroup::View, {run_view_command}},
    {CommandGroup::Access, {run_access_command}},
    {CommandGroup::Run, {run_run_command, true}},
    {CommandGroup::WhatIf, {run_what_if_command, true}},
    {CommandGroup::Debugger, {run_debugger_command, true}},
    {CommandGroup::Numerics, {run_numerics_command, true}},
    {CommandGroup::Input, {run_input_command, true}},
    {CommandGroup::Dependences, {run_dependence_command}},
    {CommandGroup::Runner, {run_runner_command}},
    {CommandGroup::Console, {run_console_command}},
    {CommandGroup::Pictures, {run_picture_command}},
    {CommandGroup::Knobs, {run_knob_command}},
    {CommandGroup::Offers, {run_next_command}},
}};

bool needs_fusion(Action action) {
  if (action == Action::Arch || action == Action::Cancel) return false;
  return action == Action::Compare || command_handlers[spec_of(action).group].needs_fusion;
}

Result<void> dispatch(Session& session, const Command& command) {
  if (Result<void> usable = check_arguments(command); !usable) return usable;
  if (Result<void> fits = check_against_hand_edit(session, command); !fits) return fits;
  if (session.document.loops && command.action == Action::Resize)
    return run_dependence_command(session,
                                  {Action::Deps, {"size", command.arguments[0], command.arguments[1]}});
  if (session.document.loops && needs_fusion(command.action))
    return bad_command("not-a-fusion", cat("`", spec_of(command.action).name,
                                           "` is for fusions, and this is a `.loops` file"));
  return command_handlers[spec_of(command.action).group].run(session, command);
}

}  // namespace

Session::Session(WorkspaceOptions workspace_options, TaskThread& owner)
    : options(std::move(workspace_options)),
      config(options.config_folder),
      settings(config.load_settings()),
      runs(options.worker_command),
      jobs(owner, [this](JobKind, const Diagnostic& bug) { fail(bug); }) {
  shown.settings = std::make_shared<const Settings>(settings);
  shown.gpu.runners = options.runners.empty() ? settings.runners : options.runners;
  shown.console = std::make_shared<const std::vector<ConsoleEntry>>();
  shown.fusion_graph = shown.domain_graph = std::make_shared<const viz::Drawing>();
  replay_history();
}

Target Session::target() const {
  const Target& present = gpu_target ? *gpu_target : default_target();
  return chosen_target ? fitted_to_card(*chosen_target, present) : present;
}

uint64_t code_key(const Replayed& replayed, const Target& target) {
  uint64_t key = hash_mix(replayed.key, hash_text(target.name));
  for (const int64_t figure :
       std::initializer_list<int64_t>{target.multiprocessors, target.max_threads_per_multiprocessor,
                                      target.max_shared_per_block, target.max_cluster_blocks})
    key = hash_mix(key, figure);
  return key;
}

uint64_t Session::data_key() const {
  return shown.inputs && !shown.inputs->files.empty() ? hash_mix(1, shown.inputs->serial) : 0;
}

std::shared_ptr<const Compilation> Session::compilation_of(NodeId node) {
  const std::shared_ptr<const Compilation> broken = broken_compilation(*this, node);
  return broken ? broken : whole_compilation_of(node);
}

std::shared_ptr<const Compilation> Session::whole_compilation_of(NodeId node) {
  const uint64_t key = key_of(node);
  std::unique_lock lock(compilations_mutex);
  for (const auto& [known, compilation] : compilations) {
    // Its messages name steps by number, and another node may have the same steps.
    if (known == key && compilation->schedule()->step_numbers == replay[node].schedule->step_numbers)
      return compilation;
  }
  lock.unlock();
  auto made = std::make_shared<const Compilation>(runs.compile(*replay[node].schedule, target()));
  lock.lock();
  if (compilations.size() == most_compilations) compilations.pop_back();
  return compilations.emplace_front(key, std::move(made)).second;
}

Result<TensorId> Session::find_tensor(std::string_view name) const {
  std::vector<std::string> names;
  for (const ScheduledTensor& tensor : schedule().tensors) names.push_back(tensor.name);
  return choose(name, names, "tensor").transform([](size_t position) { return TensorId(position); });
}

NodeId Session::next_after(NodeId node, const std::map<NodeId, std::vector<NodeId>>& children) const {
  const auto found = children.find(node);
  if (found == children.end()) return {};
  const auto last = last_child.find(node);
  const bool remembered = last != last_child.end() && std::ranges::contains(found->second, last->second);
  return remembered ? last->second : found->second.back();
}

void Session::replay_history() {
  using Clock = std::chrono::steady_clock;
  constexpr auto interval = std::chrono::milliseconds(200);
  Clock::time_point next_report = Clock::now() + interval;
  replay.update(document.fusion, document.history, [&](double progress) {
    if (Clock::now() < next_report || !publish) return;
    // All else in the snapshot still shows the document as it was.
    shown.jobs = jobs.list();
    shown.jobs.push_back({.title = "Replaying the history", .progress = progress, .background = true});
    publish();
    next_report = Clock::now() + interval;
  });
  rows_stale = true;
}

void Session::mark_changed() {
  ++revision;
  shown.document.dirty = true;
  shown.refusal = nullptr;
  rows_stale = true;
}

void Session::go_to(NodeId node) {
  History& history = document.history;
  for (NodeId step = node; step != start_node; step = history.nodes.at(step).parent) {
    // The rest of the way was noted when the current node was reached.
    if (std::exchange(last_child[history.nodes.at(step).parent], step) == step && step == history.current)
      break;
  }
  history.current = node;
  shown.refusal = nullptr;
  rows_stale = true;
}

void Session::log(ConsoleEntry entry) {
  const std::vector<ConsoleEntry>& old = *shown.console;
  std::vector<ConsoleEntry> entries(old.begin() + (old.size() == most_console_entries ? 1 : 0), old.end());
  entries.push_back(std::move(entry));
  shown.console = std::make_shared<const std::vector<ConsoleEntry>>(std::move(entries));
}

void Session::tell(Diagnostic diagnostic) {
  std::string text = to_string(diagnostic);
  log({ConsoleEntry::Kind::Diagnostic, std::move(text),
       std::make_shared<const Diagnostic>(std::move(diagnostic))});
}

void Session::fail(Diagnostic diagnostic) {
  tell(std::move(diagnostic));
  shown.refusal = shown.console->back().diagnostic;
  ++shown.failures;
}

void execute(Session& session, const Command& command) {
  try {
    if (Result<void> done = dispatch(session, command); !done) session.fail(std::move(done.error()));
  } catch (const std::exception& error) {
    session.fail(as_bug(error));
  }
}

void execute_line(Session& session, const std::string& line) {
  const std::string text(without_outer_space(line));
  if (text.empty()) return;
  session.log({ConsoleEntry::Kind::Input, text});
  std::vector<std::string>& remembered = session.settings.console_history;
  std::erase(remembered, text);
  remembered.push_back(text);
  if (remembered.size() > most_remembered_lines) remembered.erase(remembered.begin());
  session.settings_changed = true;
  if (text.starts_with('#')) return;

  Result<Command> command = parse_command(text);
  if (!command) return session.fail(std::move(command.error()));
  session.typed = true;
  execute(session, *command);
  session.typed = false;
}

}  // namespace fusescope
