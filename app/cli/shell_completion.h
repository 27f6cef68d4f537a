// Completion scripts for shells, from a description of the command line.
#pragma once
#include <array>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace fusescope::cli {

struct ShellArgument {
  std::vector<std::string> flags;  ///< `-o` and `--output`. None for an argument that goes by position.
  std::string value;               ///< As `--help` names it; empty for a switch. See `choices` and `is_path`.
  std::string help;
  bool repeats = false;

  /// Those of a value such as `gpu|sim`, and the architectures for `ARCH`.
  [[nodiscard]] std::vector<std::string> choices() const;
  [[nodiscard]] bool is_path() const { return value == "FILE" || value == "DIR"; }
};

struct ShellCommand {
  std::string name;
  std::string summary;
  std::vector<ShellArgument> flags;
  std::vector<ShellArgument> positions;
};

inline constexpr std::array<std::string_view, 3> shell_names = {"bash", "zsh", "fish"};

/// `window` has the arguments that stand where no command is given.
std::string completion_script(std::string_view shell, std::span<const ShellCommand> commands,
                              const ShellCommand& window);

}  // namespace fusescope::cli
