// fusescope-window: what `fusescope [FILE]` starts.
#include <CLI/CLI.hpp>
#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <ranges>
#include <span>

#include "base/failure.h"
#include "base/files.h"
#include "base/user_folders.h"
#include "cli/window_flags.h"
#include "gpu/gpu.h"
#include "gui/script/script.h"
#include "gui/script/waiting.h"
#include "gui/window.h"
#include "model/recording.h"
#include "schedule/knobs.h"
#include "workspace/document/config_folder.h"
#include "workspace/document/gallery.h"

namespace fusescope::gui {
namespace {

constexpr const char* usage =
    "usage: fusescope [FILE] [OPTIONS]\nOpens the window; with no file, on a sample.\n";

struct Invocation {
  WindowOptions window;
  std::string file;
  std::vector<Command> settings;  ///< From --size and --arch.
  std::vector<std::string> steps;
  std::vector<std::pair<std::string, int64_t>> knobs;
  std::vector<Command> debugging;  ///< From --input and --without.
  std::string script;
  std::string screenshot;
  std::optional<std::string> config;
  bool automatic = false;
  bool force = false;
  bool help = false;

  [[nodiscard]] bool unattended() const { return window.headless || !script.empty() || !screenshot.empty(); }
};

std::unexpected<Diagnostic> bad_usage(std::string message) {
  return std::unexpected(Diagnostic{.code = "bad-usage", .message = std::move(message)});
}

Result<void> read_number(std::string_view name, const std::string& value, double least, double most,
                         auto& number) {
  char* end = nullptr;
  number = std::strtod(value.c_str(), &end);
  if (*end == 0 && number >= least && number <= most) return {};
  return bad_usage(cat("--", name, " takes ", least, " to ", most, ", not `", value, "`"));
}

Result<void> read_option(Invocation& invocation, std::string_view name, const std::string& value) {
  if (name == "help") invocation.help = true;
  if (name == "auto") invocation.automatic = true;
  if (name == "force") invocation.force = true;
  if (name == "headless") invocation.window.headless = true;
  if (name == "script") invocation.script = value;
  if (name == "screenshot") invocation.screenshot = value;
  if (name == "config") invocation.config = value;
  if (name == "runner") invocation.window.workspace.runners.push_back(value);
  if (name == "step") invocation.steps.push_back(value);
  if (name == "knob") {
    const size_t equals = value.find('=');
    const auto number = equals == std::string::npos ? std::nullopt : parse_integer(value.substr(equals + 1));
    if (!number) return bad_usage(cat("--knob takes NAME=INTEGER, not `", value, "`"));
    invocation.knobs.emplace_back(value.substr(0, equals), *number);
  }
  if (name == "arch") invocation.settings.push_back(command(Action::Arch, value));
  if (name == "size") {
    const size_t equals = value.rfind('=');
    if (equals == std::string::npos) return bad_usage(cat("--size takes NAME=VALUE, not `", value, "`"));
    invocation.settings.push_back(command(Action::Resize, value.substr(0, equals), value.substr(equals + 1)));
  }
  if (name == "without") invocation.debugging.push_back(command(Action::Without, value));
  if (name == "input") {
    const size_t equals = value.find('=');
    if (equals == std::string::npos) return bad_usage(cat("--input takes NAME=FILE.npy, not `", value, "`"));
    invocation.debugging.push_back(command(Action::Load, value.substr(0, equals), value.substr(equals + 1)));
  }
  if (name == "scale") return read_number(name, value, 0.5, 4, invocation.window.scale);
  if (name == "time-limit")
    return read_number(name, value, 0.1, 86400, invocation.window.workspace.time_limit_seconds);
  if (name == "window") {
    return parse_window_size(value).transform([&](PixelSize size) { invocation.window.size = size; });
  }
  return {};
}

Invocation parse_arguments(int count, char** arguments) {
  Invocation invocation;
  CLI::App parser;
  parser.allow_extras()->set_help_flag();
  std::vector<std::string> spellings;
  const auto add = [&](const cli::WindowFlag& flag) {
    const std::string& spelling = spellings.emplace_back(cat("--", flag.name));
    const auto read = [&invocation, flag](const std::string& value) {
      or_fail(read_option(invocation, flag.name, value));
    };
    // Each is read where it stands, since their order is that of the commands that they become.
    (flag.value.empty() ? parser.add_flag_callback(spelling, [read] { read(""); })
                        : parser.add_option_function<std::string>(spelling, read)->type_name("value"))
        ->trigger_on_parse();
  };
  add({"help"});
  std::ranges::for_each(cli::window_flags, add);
  parser.add_option("FILE", invocation.file);
  // CLI11 takes its words last first, and would give `--config=` the next word for its value.
  std::vector<std::string> words;
  for (const std::string word : std::span(arguments, count).subspan(1) | std::views::reverse) {
    const bool has_empty_value =
        word.ends_with('=') && std::ranges::contains(spellings, word.substr(0, word.size() - 1));
    if (has_empty_value) words.emplace_back();
    words.push_back(word.substr(0, word.size() - has_empty_value));
  }
  try {
    parser.parse(words);
  } catch (const CLI::ParseError& error) {
    fail(bad_usage(error.what()).error());
  }
  for (const std::string& word : parser.remaining()) {
    if (word == "--") continue;
    fail(bad_usage(word.starts_with('-')
                       ? cat("the window has no option ", word, did_you_mean(word, spellings))
                       : cat("the window opens one file; `", word, "` is a second"))
             .error());
  }
  return invocation;
}

Result<Invocation> refuse_to_replace_files(Invocation invocation) {
  std::vector<std::string> inputs = {invocation.file, invocation.script};
  for (const Command& asked : invocation.debugging) {
    if (asked.action == Action::Load) inputs.push_back(asked.arguments[1]);
  }
  for (const std::string& input : inputs) {
    if (is_same_file(input, invocation.screenshot))
      return bad_usage(cat("--screenshot would replace the input `", input, "`; give it another name"));
  }
  if (!invocation.force && file_exists(invocation.screenshot)) {
    const std::string old = read_file(invocation.screenshot).value_or("unreadable");
    if (!old.empty() && !old.starts_with("\x89PNG"))
      return bad_usage(
          "--screenshot would replace a file that is not a PNG; give it another name, or add --force");
  }
  return invocation;
}

/// A recording's folder stands for the file of the kernel with the most to win.
Result<Invocation> rank_recording(Invocation invocation) {
  std::error_code ignored;
  if (!std::filesystem::is_directory(invocation.file, ignored)) return invocation;
  return catch_failure([&] {
    const Recording recording = or_fail(load_recording(absolute_path(invocation.file)));
    RunSession session;
    KernelRanking ranking = rank_kernels(recording, or_fail(session.target_named(recording.arch)), session);
    for (const Diagnostic& note : ranking.notes) std::fprintf(stderr, "%s\n", to_string(note).c_str());
    if (ranking.kernels.empty())
      fail({.code = "not-a-recording", .message = "it has no kernel", .place = {.file = invocation.file}});
    invocation.file = ranking.kernels.front().path;
    invocation.window.ranking = std::make_shared<const KernelRanking>(std::move(ranking));
    return invocation;
  });
}

void open_document(Workspace& workspace, const Invocation& invocation) {
  if (!invocation.file.empty()) {
    workspace.post(command(Action::Open, invocation.file));
  } else if (std::ranges::contains(gallery(), "softmax", &Sample::name)) {
    workspace.post(command(Action::Sample, "softmax"));
  }
  for (const Command& setting : invocation.settings) workspace.post(setting);
  if (invocation.automatic) {
    workspace.post({Action::Auto});
    if (!invocation.steps.empty() || !invocation.knobs.empty()) workspace.wait_idle();
  }
  std::vector<std::string> steps = invocation.steps;
  for (const auto& [name, value] : invocation.knobs) {
    // One that `--step` does not declare must be the file's.
    if (!set_knob(steps, name, value)) workspace.post(command(Action::SetKnob, name, value));
  }
  for (const std::string& step : steps) workspace.post(command(Action::Step, step));
  for (const Command& asked : invocation.debugging) workspace.post(asked);
}

Result<void> run_unattended(Window& window, const Invocation& invocation, std::string_view script) {
  window.probe().enable();
  window.settle();
  if (window.snapshot().failures > 0) return std::unexpected(last_failure(window.snapshot()));
  const Result<void> ran = run_script(window, invocation.script, script, invocation.force);
  if (invocation.screenshot.empty()) return ran;
  // Taken after a failure too, which it helps to explain.
  settle_for_picture(window);
  const Result<void> taken =
      window.surface().capture(invocation.screenshot, {{0, 0}, ImGui::GetIO().DisplaySize});
  return ran ? taken : ran;
}

Result<void> run_window(Invocation invocation) {
  if (invocation.help) {
    std::fputs(cat(usage, cli::window_flags_text()).c_str(), stdout);
    return {};
  }
  const Result<std::string> script = invocation.script.empty() ? std::string() : read_file(invocation.script);
  if (!script) return std::unexpected(script.error());
  // A script neither depends on the user's settings nor changes them.
  invocation.window.workspace.config_folder =
      invocation.config.value_or(invocation.unattended() ? "" : user_config_folder());
  invocation.window.workspace.worker_command = local_worker_command();
  const Result<std::unique_ptr<Window>> opened = Window::open(invocation.window);
  if (!opened) return std::unexpected(opened.error());
  Window& window = **opened;
  const std::jthread progress =
      invocation.unattended() ? print_progress_of(window.workspace()) : std::jthread();
  open_document(window.workspace(), invocation);
  if (invocation.unattended()) return run_unattended(window, invocation, *script);
  constexpr double an_hour = 3600;
  while (!window.snapshot().quit) window.frame_when_needed(an_hour);
  return {};
}

}  // namespace
}  // namespace fusescope::gui

int main(int count, char** arguments) {
  using namespace fusescope;
  Result<void> result;
  try {
    result = catch_failure([&] { return gui::parse_arguments(count, arguments); })
                 .and_then(gui::rank_recording)
                 .and_then(gui::refuse_to_replace_files)
                 .and_then(gui::run_window);
  } catch (const std::exception& error) {
    result = std::unexpected(as_bug(error));
  }
  if (result) return 0;
  std::fprintf(stderr, "%s\n", to_string(result.error()).c_str());
  return exit_status(result.error().severity);
}
