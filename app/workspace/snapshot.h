// All that the window shows, at one moment. Nothing in it ever changes. Parts that stayed the same keep
// their address from one snapshot to the next, so a panel can cache by pointer.
#pragma once
#include <array>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "lower/lower.h"
#include "schedule/axis_maps.h"
#include "viz/domain_graph.h"
#include "viz/drawing.h"
#include "workspace/commands/command.h"
#include "workspace/views/code_view.h"
#include "workspace/views/history_rows.h"
#include "workspace/views/selection.h"

namespace fusescope {

struct AccessView;
struct DependenceView;

struct WhatIf;
struct GivenInputs;
struct DebuggerView;
struct NumericsView;
struct TuningView;
struct Profile;
struct PictureView;
struct KnobsView;
struct NextView;

struct DocumentInfo {
  std::string title;
  std::string path;  ///< Empty until it is saved.
  std::string description;
  /// The text of a `.loops` file, which has an empty fusion. Null for any other document.
  std::shared_ptr<const std::string> loops;
  bool dirty = false;
  uint64_t generation = 0;  ///< Grows when another document takes this one's place: time to fit the graphs.
};

/// One size, input, op or output of the fusion.
struct OutlineRow {
  enum class Kind : uint8_t { Size, Input, Op, Output };
  Kind kind = Kind::Op;
  std::string line;  ///< As Define and Redefine take it.
  TensorId tensor;   ///< None for a size.
};
using Outline = std::vector<OutlineRow>;

/// One loop axis of a tensor.
struct AxisChip {
  LoopView loop;
  std::string name;    ///< `N.o`
  std::string extent;  ///< `ceil(N / 8)`
  int64_t value = 0;   ///< The extent at today's sizes; 0 if it follows from the launch.
  bool reduction = false;
  bool changed = false;  ///< By the last step.
};

struct TensorRow {
  TensorId tensor;
  std::string name;
  std::string definition;  ///< `sum(e)`, `input`
  std::string type;        ///< `f32[M, N]`
  bool is_input = false;   ///< Its chips are its logical axes, and take no steps.
  bool is_output = false;
  bool folded = false;
  int inline_position = 0;
  std::vector<AxisChip> axes;  ///< By loop position.
  TensorPlan plan;
};

/// A schedule, lowered.
struct Analysis {
  NodeId node;
  std::shared_ptr<const Schedule> schedule;
  std::shared_ptr<const Lowered> lowered;  ///< Null if lowering failed; `problems` then says why.
  std::vector<NodeId> step_nodes;          ///< The node of each of the schedule's steps.
  std::vector<TensorRow> tensors;          ///< Inputs, then producers before readers.
  std::vector<Diagnostic> problems;
  std::vector<Diagnostic> notes;
  std::vector<std::string> passes;
  int64_t bytes = 0;  ///< Of the inputs and outputs: the least that any schedule moves.
  double flops = 0;   ///< One for each element of an elementwise op or reduction, two for a matmul's.
  double matmul_flops = 0;
  Table<TensorId, int> kernel_of;  ///< See `kernels_of_tensors`. Empty if lowering failed.

  [[nodiscard]] int kernel_count() const {
    return lowered ? static_cast<int>(lowered->program.kernels.size()) : 0;
  }
};

/// The one kernel that the panels show.
struct Narrowing {
  int kernel = 0;
  Table<TensorId, bool> tensors;  ///< Those that it reads or computes.
};

struct SuggestedStep {
  std::string group;  ///< A heading for a menu: "Split", "Parallelize".
  std::string label;  ///< Short, within its group: "by 8", "TIDx".
  std::string step;
  std::optional<Diagnostic> refusal;  ///< None if it is legal here.
};

struct Suggestions {
  TensorId tensor;
  int position = -1;                 ///< The loop axis; -1 for the tensor as a whole.
  std::vector<SuggestedStep> steps;  ///< A group's are next to each other.
};

/// What a step would do.
struct Preview {
  std::string step;
  std::optional<Diagnostic> refusal;
  std::vector<TensorRow> tensors;  ///< Those that it changes, as they would be.
  std::vector<Diagnostic> problems;
  std::vector<Diagnostic> notes;
};

/// Two nodes side by side. Their facts and timings are in their history rows.
struct Comparison {
  NodeId left;
  NodeId right;
  std::vector<DiffRow> steps;    ///< Removed rows are the left's alone, added ones the right's.
  std::vector<DiffRow> tensors;  ///< A line for each tensor's loops and memory.
  std::vector<DiffRow> loops;
  std::vector<DiffRow> cuda;
};

struct GpuStatus {
  enum class State : uint8_t { Looking, Present, Absent };
  State state = State::Looking;
  std::string card;
  std::string reason;  ///< Why there is none.
  /// The first reaches this GPU, and Tune uses all. Empty for this machine's own.
  std::vector<std::string> runners;
  /// The roofline's two limits, from the card's specification and not measured; 0 where unknown.
  double peak_bytes_per_second = 0;
  double peak_flops = 0;  ///< f32, without tensor cores.
};

/// The outcome of the last Run.
struct RunSummary {
  NodeId node;
  std::string device;  ///< The card, or "simulator".
  std::shared_ptr<const NodeFacts> facts;
  std::shared_ptr<const Timing> timing;  ///< Null without a GPU.
};

struct SweepPoint {
  int64_t value = 0;
  std::optional<Timing> timing;
  std::string failure;  ///< Why it has none.
  std::string step;     ///< With this value, in the sweep of a step.
};

struct Sweep {
  NodeId node;
  std::string size;                ///< Or the step whose factor is swept.
  std::vector<SweepPoint> points;  ///< Grows while the job runs.
  NodeId step;                     ///< None where a size is swept.

  /// `N 256`, `split y 1 8`
  [[nodiscard]] std::string label_of(const SweepPoint& point) const {
    return step ? point.step : cat(size, ' ', point.value);
  }
};

struct JobInfo {
  int id = 0;
  std::string title;
  double progress = -1;     ///< 0 to 1; negative if unknown.
  bool background = false;  ///< Nobody asked for it: the checks of history nodes.
};

struct ConsoleEntry {
  enum class Kind : uint8_t { Input, Output, Diagnostic };
  Kind kind = Kind::Output;
  std::string text;                              ///< May have several lines.
  std::shared_ptr<const Diagnostic> diagnostic;  ///< For Kind::Diagnostic.
};

/// Waits for `command(Action::Answer, word)`. Other commands still work.
struct Question {
  struct Choice {
    std::string word;
    std::string label;
    bool needs_path = false;  ///< The answer takes a file name as its second argument.
    bool loses_work = false;  ///< Then it is never the default.
  };
  std::string title;
  std::string text;
  std::vector<Choice> choices;  ///< The first is the default, and the last changes nothing.
};

struct Settings {
  Theme theme = Theme::Dark;
  std::vector<std::string> recent_files;     ///< Newest first.
  std::vector<std::string> console_history;  ///< Oldest first.
  std::vector<std::string> runners;
  std::map<std::string, std::string, std::less<>> values;  ///< From Action::Set, such as the window's layout.
};

/// Pointers are never null unless their comment says so.
struct Snapshot {
  uint64_t version = 0;
  DocumentInfo document;
  std::shared_ptr<const Fusion> fusion;
  std::shared_ptr<const Outline> outline;
  Target target;
  GpuStatus gpu;

  std::shared_ptr<const std::vector<HistoryRow>> history;  ///< Depth first, the start first.
  NodeId current;
  /// The start, the path to the current node, and on as far as Redo goes: what a slider scrubs through.
  std::vector<NodeId> timeline;
  bool can_undo = false;
  bool can_redo = false;

  /// Of the current node. Ids of tensors and axes are those of `analysis->schedule`, except in the two
  /// graphs, which stay until their successors are laid out, and in the console's older entries.
  std::shared_ptr<const Analysis> analysis;
  /// By `index_of(CodeKind)`. Null while it is being made, or until Action::Show asks for it.
  std::array<std::shared_ptr<const CodeView>, code_kind_names.size()> code;
  std::shared_ptr<const viz::Drawing> fusion_graph;
  std::shared_ptr<const viz::Drawing> domain_graph;
  viz::DomainOptions graph_options;  ///< The focus is that of both graphs.

  std::shared_ptr<const DependenceView> dependences;  ///< Null until it is asked for.

  std::shared_ptr<const Narrowing> narrowed;  ///< Null while all kernels are shown.
  Selection selection;
  std::shared_ptr<const Highlight> highlight;
  std::shared_ptr<const Suggestions> suggestions;  ///< Null until ready, as are the next four.
  std::shared_ptr<const Preview> preview;
  std::shared_ptr<const Comparison> comparison;
  std::shared_ptr<const RunSummary> last_run;
  std::shared_ptr<const Sweep> sweep;

  // Each is null until it is asked for, and has a header of its name.
  std::shared_ptr<const AccessView> access;
  std::shared_ptr<const PictureView> pictures;  ///< May be of an earlier `analysis`, until the next is made.
  std::shared_ptr<const KnobsView> knobs;
  std::shared_ptr<const NextView> next;
  std::shared_ptr<const WhatIf> what_if;
  std::shared_ptr<const GivenInputs> inputs;
  std::shared_ptr<const DebuggerView> debugger;
  std::shared_ptr<const NumericsView> numerics;
  std::shared_ptr<const TuningView> tuning;
  std::shared_ptr<const Profile> profile;  ///< Of the current node's code.

  std::vector<JobInfo> jobs;
  std::shared_ptr<const std::vector<ConsoleEntry>> console;
  /// Of the last command that failed, until the document or the current node changes; else null.
  std::shared_ptr<const Diagnostic> refusal;
  int failures = 0;  ///< How many commands and runs have failed so far.
  std::optional<Question> question;
  std::shared_ptr<const Settings> settings;
  bool quit = false;  ///< The window should close now.

  /// Null if there is no such node.
  [[nodiscard]] const HistoryRow* row(NodeId node) const;
  [[nodiscard]] const CodeView* code_view(CodeKind kind) const { return code[index_of(kind)].get(); }
};

Command select_command(const Snapshot& snapshot, const Selection& selection);

}  // namespace fusescope
