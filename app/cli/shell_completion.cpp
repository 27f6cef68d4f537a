#include "cli/shell_completion.h"

#include <ranges>

#include "base/text.h"
#include "cli/terminal.h"
#include "target/target.h"

namespace fusescope::cli {
namespace {

std::string with_backslashes(std::string_view text, std::string_view letters) {
  std::string escaped;
  for (const char letter : text) escaped += letters.contains(letter) ? cat('\\', letter) : cat(letter);
  return escaped;
}

/// Double quotes mean the same in all three shells, but for the backtick, which fish leaves alone.
std::string shell_quoted(std::string_view text, std::string_view special = "\"\\$`") {
  return cat('"', with_backslashes(text, special), '"');
}

std::string command_names(std::span<const ShellCommand> commands) {
  return join(commands, " ", [](const ShellCommand& command) { return command.name; });
}

// Bash. An offer is a list of words, in which `/` stands for paths.

constexpr std::string_view bash_walk = R"(  esac

  # Bash makes three words of N=64 and of --device=sim.
  local at word flag='' position=0 offer
  for ((at = first; at < COMP_CWORD; ++at)); do
    word=${COMP_WORDS[at]}
    if [[ $word == = && -n $flag ]]; then :
    elif [[ $word == = ]]; then flag='='
    elif [[ -n $flag ]]; then flag=''
    elif [[ $word != -* ]]; then ((++position))
    elif [[ -n ${values[$word]+set} ]]; then flag=$word
    fi
  done
  word=${COMP_WORDS[COMP_CWORD]#=}
  if [[ -n $flag ]]; then offer=${values[$flag]-}
  elif [[ $word == -* ]]; then offer=$flags
  else offer=${positions[position]-$further}
  fi
  if [[ $offer == */ ]]; then
    compopt -o filenames 2>/dev/null
    mapfile -t COMPREPLY < <(compgen -W "${offer%/}" -- "$word"; compgen -f -- "$word")
  else
    mapfile -t COMPREPLY < <(compgen -W "$offer" -- "$word")
  fi
}
complete -F _fusescope fusescope
)";

std::string bash_offer(const ShellArgument& argument) {
  return shell_quoted(argument.is_path() ? "/" : join(argument.choices(), " "));
}

std::string bash_case(std::string_view pattern, const ShellCommand& command, std::string_view more = {}) {
  std::vector<std::string> flags;
  std::vector<std::string> values;
  for (const ShellArgument& argument : command.flags) {
    for (const std::string& flag : argument.flags) {
      flags.push_back(flag);
      if (!argument.value.empty()) values.push_back(cat("[", flag, "]=", bash_offer(argument)));
    }
  }
  const bool repeats = !command.positions.empty() && command.positions.back().repeats;
  return cat("    ", pattern, ")\n      flags=", shell_quoted(join(flags, " ")), "\n      values=(",
             join(values, " "), ")\n      positions=(", join(command.positions, " ", bash_offer), ")",
             repeats ? " further=${positions[-1]}" : "", more, " ;;\n");
}

std::string bash_script(std::span<const ShellCommand> commands, const ShellCommand& window) {
  return cat("_fusescope() {\n  local first=2 flags further='' positions\n  local -A values\n",
             "  case $COMP_CWORD:${COMP_WORDS[1]} in\n",
             bash_case("1:*", window, cat("\n      first=1 positions=(\"", command_names(commands), " /\")")),
             join(commands, "", [](const ShellCommand& one) { return bash_case("*:" + one.name, one); }),
             bash_case("*", window, " first=1"), bash_walk);
}

// Zsh.

std::string zsh_action(const ShellArgument& argument) {
  if (argument.is_path()) return argument.value == "DIR" ? "_files -/" : "_files";
  const std::vector<std::string> choices = argument.choices();
  return choices.empty() ? " " : cat("(", join(choices, " "), ")");
}

std::string zsh_arguments(const ShellCommand& command) {
  std::string text = "_arguments";
  const auto add = [&](const std::string& spec) { text += cat(" \\\n        ", shell_quoted(spec)); };
  for (const ShellArgument& argument : command.flags) {
    for (const std::string& flag : argument.flags) {
      const bool is_switch = argument.value.empty();
      add(cat(argument.repeats ? "*" : "", flag, is_switch || !flag.starts_with("--") ? "" : "=", "[",
              with_backslashes(argument.help, "[]"), "]",
              is_switch ? "" : cat(":", with_backslashes(argument.value, ":"), ":", zsh_action(argument))));
    }
  }
  for (const ShellArgument& argument : command.positions)
    add(cat(argument.repeats ? "*" : "", ":", with_backslashes(argument.help, ":"), ":",
            zsh_action(argument)));
  return text;
}

std::string zsh_script(std::span<const ShellCommand> commands, const ShellCommand& window) {
  const auto described = [](const ShellCommand& one) {
    return shell_quoted(cat(one.name, ":", one.summary));
  };
  const auto branch = [](const ShellCommand& one) {
    return cat("    ", one.name, ")\n      shift words; (( CURRENT-- ))\n      ", zsh_arguments(one),
               " ;;\n");
  };
  return cat("#compdef fusescope\n_fusescope() {\n  local -a known=(\n    ",
             join(commands, "\n    ", described),
             ")\n  if (( CURRENT == 2 )) && [[ $PREFIX != -* ]]; then\n"
             "    _describe command known\n    _files\n    return 0\n  fi\n  case $words[2] in\n",
             join(commands, "", branch), "    *)\n      ", zsh_arguments(window), " ;;\n  esac\n}\n",
             "if [[ $zsh_eval_context[-1] == loadautofunc ]]; then _fusescope \"$@\"; ",
             "else compdef _fusescope fusescope; fi\n");
}

// Fish, which offers paths unless it is told not to.

std::string fish_line(std::string_view condition, std::string_view what, std::string_view help) {
  return cat("complete -c fusescope -n '", condition, "'", what, " -d ", shell_quoted(help, "\"\\$"), "\n");
}

std::string fish_lines(const ShellCommand& command, const std::string& condition) {
  const auto offer = [](const ShellArgument& argument) {
    return cat(" -a '", join(argument.choices(), " "), "'");
  };
  std::string text;
  for (const ShellArgument& argument : command.flags) {
    std::string what = join(argument.flags, "", [](const std::string& flag) {
      return flag.starts_with("--") ? cat(" -l ", flag.substr(2)) : cat(" -s ", flag.substr(1));
    });
    if (!argument.value.empty()) what += argument.is_path() ? " -r -F" : cat(" -x", offer(argument));
    text += fish_line(condition, what, argument.help);
  }
  for (size_t at = 0; at < command.positions.size(); ++at) {
    const ShellArgument& argument = command.positions[at];
    if (argument.is_path()) continue;
    // Flags' values count too, so the choices stay on offer until one is taken.
    text += fish_line(cat(condition, "; and test (count (commandline -opc)) -gt ", at + 1,
                          "; and not __fusescope_has ", join(argument.choices(), " ")),
                      cat(" -f", offer(argument)), argument.help);
  }
  return text;
}

std::string fish_script(std::span<const ShellCommand> commands, const ShellCommand& window) {
  std::string text = R"fish(function __fusescope_is
    set -l words (commandline -opc)
    contains -- "$words[2]" $argv
end
function __fusescope_has
    string match -q -r -- "^("(string join '|' $argv)")\$" (commandline -opc)[3..]
end
)fish";
  text += fish_lines(window, cat("not __fusescope_is ", command_names(commands)));
  for (const ShellCommand& command : commands) {
    text += fish_line("test (count (commandline -opc)) -eq 1", cat(" -a ", command.name), command.summary);
    text += fish_lines(command, cat("__fusescope_is ", command.name));
  }
  return text;
}

}  // namespace

std::vector<std::string> ShellArgument::choices() const {
  std::vector<std::string> words;
  if (value == "ARCH") {
    for (const Target& target : known_targets()) words.push_back(target.name);
  } else if (value.contains('|')) {
    for (const auto word : std::views::split(value, '|')) words.emplace_back(std::string_view(word));
  }
  return words;
}

std::string completion_script(std::string_view shell, std::span<const ShellCommand> commands,
                              const ShellCommand& window) {
  constexpr std::array writers = {bash_script, zsh_script, fish_script};
  return writers[choose("shell", shell, shell_names)](commands, window);
}

}  // namespace fusescope::cli
