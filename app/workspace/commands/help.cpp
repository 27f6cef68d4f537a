#include <algorithm>

#include "fusion/op_table.h"
#include "workspace/commands/words.h"
#include "workspace/session.h"

namespace fusescope {
namespace {

std::string help_line(std::string usage, std::string_view summary) {
  constexpr size_t column = 40;
  usage.resize(std::max(usage.size() + 2, column), ' ');
  return cat("  ", usage, summary);
}

std::string step_help(const StepSpec& step) { return help_line(step.usage(), step.summary); }

std::string command_help(const CommandSpec& spec) {
  return help_line(spec.usage(),
                   spec.shortcut.empty() ? cat(spec.title) : cat(spec.title, " (", spec.shortcut, ")"));
}

}  // namespace

Result<std::string> help_text(std::string_view word) {
  if (word.empty()) {
    return cat("Commands\n", join(command_table(), "\n", command_help), "\nSteps\n",
               join(step_table(), "\n", step_help), "\nBuilding a fusion\n",
               help_line("size N = 4096", "A size, which is a run-time argument"), "\n",
               help_line("input x f32[8, N]", "An input"), "\n",
               help_line("y = sum(x, axes=[1])", "An op; `help ops` lists them"), "\n",
               help_line("output y", "An output"), "\n",
               help_line("rename y z", "A tensor or a size; the steps follow"), "\n",
               help_line("remove y", "Or `remove output y`"));
  }
  if (word == "ops") return join(op_table(), " ", [](const OpSpec& op) { return op.name; });
  // `set` is both a command and an op.
  std::vector<std::string> lines;
  std::vector<std::string> known = {"ops"};
  for (const CommandSpec& spec : command_table()) {
    if (known.emplace_back(spec.name) == word) lines.push_back(command_help(spec));
  }
  for (const StepSpec& step : step_table()) {
    if (known.emplace_back(step.name) == word) lines.push_back(step_help(step));
  }
  for (const OpSpec& op : op_table()) {
    if (known.emplace_back(op.name) == word) lines.push_back(help_line(op.usage(true), op.summary));
  }
  return choose(word, known, "command, step or op").transform([&](size_t) { return join(lines, "\n"); });
}

}  // namespace fusescope
