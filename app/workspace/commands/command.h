// Everything that can be asked of a workspace. Each command is one line of text, the same in the
// console, the command palette and scripts.
#pragma once
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/diagnostic.h"
#include "base/text.h"

namespace fusescope {

/// The comments give each action's arguments. A NODE is a history node's number or name.
enum class Action : uint8_t {
  // The document. Those that would lose unsaved work ask a `Question` first.
  New,     ///< [NAME]
  Open,    ///< PATH
  Sample,  ///< NAME
  Paste,   ///< TEXT: an nvFuser script, a whole fusion, or lines for the console.
  Save,    ///< [PATH]
  Reload,
  Export,  ///< cuda|json|loops|ptx|sass|fusion|domains|deps PATH; graphs as .svg, .png or .dot
  Quit,
  Answer,  ///< WORD [PATH]: one of the open question's choices.

  // The fusion. The schedule is replayed after each.
  Define,     ///< LINE: adds a size, input, op or output, as `Outline` spells them.
  Redefine,   ///< ROW LINE: replaces that row of the outline, counted from 1.
  Undefine,   ///< ROW
  SetFusion,  ///< TEXT: replaces all its lines.
  Resize,     ///< SIZE VALUE
  Arch,       ///< NAME, or auto

  // The history.
  Step,  ///< LINE: applies it after the current node, which starts a branch if another step is there.
  Undo,  ///< Goes to the parent of a step that was taken after the last edit; else takes that edit back.
  Redo,
  Auto,  ///< [finish]: writes the automatic schedule as a branch from the start, or from the current node.
  Goto,  ///< NODE
  NameNode,    ///< NODE [TEXT]
  NoteNode,    ///< NODE [TEXT]
  EditStep,    ///< NODE LINE
  SetKnob,     ///< KNOB NUMBER: edits the step that declares it.
  EditCuda,    ///< Adds a leaf that holds the current node's CUDA, to be changed by hand.
  SetCuda,     ///< NODE TEXT: replaces the text of such a leaf.
  DeleteStep,  ///< NODE: what came after it is replayed without it.
  Prune,       ///< NODE: deletes it and all that came after.
  Compare,     ///< [NODE [NODE]]: one is compared with the current node; none closes the comparison.

  // Views. See also `select_command`.
  Select,    ///< none | step NODE | tensor T | axis T AXIS | loop T AXIS | line VIEW NUMBER |
             ///< edge NUMBER | statement LABEL
  Show,      ///< loops|cuda|ptx|sass|pass [PASS]: the code view to keep up to date, besides Loops and CUDA.
  Mapping,   ///< exact|permissive|loop
  Collapse,  ///< on|off
  Focus,     ///< auto|all|RADIUS [T]; without T it follows the selection.
  Suggest,   ///< [T [AXIS]]: fills `Snapshot::suggestions`; AXIS is one of its loops.
  Preview,   ///< [LINE]: fills or clears `Snapshot::preview`.

  // Pictures and knobs.
  Kernel,     ///< [KERNEL]: narrows the panels to it; alone, widens them again.
  Holder,     ///< ELEMENT: selects it, and says who has it.
  Picture,    ///< kernels|tiles|memory|timeline|off: fills `Snapshot::pictures`.
  Knobs,      ///< [on|off]: fills `Snapshot::knobs`; alone, lists them.
  KnobMap,    ///< [KNOB KNOB]: estimates every pair of their values; alone, closes that map.
  WhatNext,   ///< Fills `Snapshot::next` with the changes that the estimate says help most.
  Take,       ///< [NUMBER]: takes one of `Snapshot::next`; alone, lists them.
  KeepKnobs,  ///< Makes a branch of the knobs as they are, and gives the old one its values back.

  // Memory accesses.
  Access,     ///< on | off | NUMBER [worst|NAME=VALUE...]: fills `Snapshot::access`; alone, lists them.
  FixAccess,  ///< [NUMBER]: applies one of the fixes found for the chosen access.

  // Running.
  Run,        ///< [NODE]: checks it at full size and times it.
  RunPath,    ///< Runs every node from the start to the current one.
  Profile,    ///< Runs the current node under Nsight Compute, and fills `Snapshot::profile`.
  Tune,       ///< [SECONDS] [exact]: searches from the current node, or at the start from Auto.
  SweepStep,  ///< NODE [VALUE...]: the current schedule, over the factor of an earlier step.
  Sweep,      ///< SIZE [VALUE...], or a knob; by default, powers of two around its value.
  Cancel,     ///< [JOB]: by default, every run, sweep and search.

  // Debugging.
  Without,  ///< [GUARD]: switches off a barrier or predicate, as `find_guard` reads it; alone, lists them.
  Restore,
  Debug,  ///< [BLOCK] [THREAD] [KERNEL], or `fault`: starts the debugger anew.
  Next,
  NextBarrier,
  Continue,
  Pause,
  Thread,   ///< THREAD: another of the same block.
  Break,    ///< NUMBER: a CUDA line.
  Watch,    ///< ELEMENT
  Unbreak,  ///< [ELEMENT]: a line's number or an element; by default, all.
  Print,    ///< [VARIABLE]
  EndDebug,
  Numerics,  ///< [auto|full]: the sizes.
  Heat,      ///< SLICE
  HeatBy,    ///< value|error|relative
  Trace,     ///< ELEMENT
  Load,      ///< INPUT PATH
  Unload,    ///< [INPUT]

  // Dependences.
  Deps,   ///< [SETTING [WORD [VALUE]]]: changes what the view shows; alone, lists the edges.
  Loops,  ///< TEXT: replaces the text of a `.loops` document.

  Runner,     ///< [TEXT]: reaches the GPU through this command; alone, uses this machine's.
  AddRunner,  ///< TEXT: one more, for Tune.

  SetTheme,  ///< [light|dark]; by default, the other one.
  Set,       ///< KEY VALUE: a setting that is remembered between sessions.
  Help,      ///< [WORD]
  Clear,     ///< Empties the console.
};

struct Command {
  Action action = Action::Help;
  std::vector<std::string> arguments;  ///< Unquoted. A LINE, TEXT or VALUE is one argument.

  bool operator==(const Command&) const = default;
};

/// `command(Action::Goto, node.value)`, `command(Action::Step, "split y 1 8")`
template <class... Arguments>
Command command(Action action, const Arguments&... arguments) {
  return {action, {cat(arguments)...}};
}

/// The commands that one function runs; session.cpp says which.
// clang-format off
enum class CommandGroup : uint8_t {
  File, Edit, HandEdit, View, Access, Run, WhatIf, Debugger, Numerics, Input, Dependences, Runner, Console,
  Pictures, Knobs, Offers,
};
// clang-format on

struct CommandSpec {
  Action action = Action::Help;
  CommandGroup group = CommandGroup::Console;
  std::string_view name;
  std::string_view parameters;  ///< `NODE [TEXT]`
  std::string_view title;       ///< For menus and the palette.
  std::string_view shortcut;    ///< `Ctrl+Shift+Z`, `F5`, or empty. It runs the command without arguments.

  [[nodiscard]] bool needs_arguments() const { return !parameters.empty() && parameters.front() != '['; }
  [[nodiscard]] std::string usage() const { return cat(name, parameters.empty() ? "" : " ", parameters); }
};

/// One word of `CommandSpec::parameters`.
struct CommandParameter {
  std::string name;
  bool optional = false;
  bool repeated = false;
  std::vector<std::string> choices;
};

/// In the order of `help`.
std::span<const CommandSpec> command_table();
const CommandSpec& spec_of(Action action);
/// Null if there is none.
const CommandSpec* find_command(std::string_view name);
std::vector<CommandParameter> parameters_of(const CommandSpec& spec);
/// Checks what can be known without a document: how many arguments there are, numbers and choices.
Result<void> check_arguments(const Command& command);

/// Steps and definitions need no command name before them.
Result<Command> parse_command(std::string_view line);
/// Whether the text has several lines, each of which is blank, a comment, a definition or a step.
bool are_ops_and_steps(std::string_view text);
/// A line that `parse_command` reads back as the same command.
std::string to_string(const Command& command);

}  // namespace fusescope
