// What a panel is given for one frame: a snapshot to draw, and the ways to ask for things.
#pragma once
#include <optional>
#include <string>
#include <tuple>
#include <utility>
#include <variant>
#include <vector>

#include "gui/layout.h"
#include "gui/look.h"
#include "gui/widgets/probe.h"
#include "workspace/snapshot.h"

namespace fusescope::gui {

/// Asks for one line of text, which becomes the command's last argument.
struct Prompt {
  std::string title;
  std::string hint;
  std::string text;
  Command command;
};

/// Asks for a path, which becomes the command's last argument.
struct FileRequest {
  std::string title;
  std::string name;  ///< The suggested name of a file to write; empty to pick one that exists.
  Command command;
};

/// The steps for one loop axis, or with no position for a tensor as a whole.
struct StepMenuRequest {
  TensorId tensor;
  int position = -1;
};

/// For the axis if it is one of its tensor's loops, else for the tensor.
StepMenuRequest step_menu_for(const Snapshot& snapshot, const Origin& origin);

enum class PaletteScope : uint8_t { Everything, Ops };

/// What panels ask of each other. A request stays until the panel that serves it takes it.
struct Shell {
  Layout layout;
  std::string pass;  ///< The one that the Passes tab shows; empty for the default.
  /// The µs that Memory and Timeline show, once the user has moved them.
  std::optional<std::pair<double, double>> time_window;
  std::tuple<uint64_t, int, int64_t> timed_block;  ///< The document, kernel and block that it is of.
  bool console_is_idle = false;  ///< It has the keyboard but no text, so editing keys are free.

  std::optional<std::string> console_draft;
  std::optional<Prompt> prompt;
  std::optional<FileRequest> file;
  std::optional<StepMenuRequest> step_menu;
  std::optional<PaletteScope> palette;
  bool focus_console = false;
  bool gallery = false;
  bool keys = false;
  bool find_in_code = false;
  bool find_in_graph = false;
  bool fit_graph = false;
  bool is_playing = false;  ///< The next frame is due even without input.
};

/// Returns the request and clears it.
template <class Request>
Request take(Request& request) {
  return std::exchange(request, {});
}

struct Ui {
  const Snapshot& snapshot;
  const Look& look;
  Probe& probe;
  Shell& shell;

  /// Commands, and lines for the console, in the order in which they were asked for.
  std::vector<std::variant<Command, std::string>> outbox;
  /// The step to preview. It lasts only as long as some widget asks for it every frame.
  std::string preview;

  void emit(Command command) { outbox.emplace_back(std::move(command)); }
  /// Runs a line as if it were typed, so that the console shows how a click is spelled.
  void submit(std::string line);
  /// Selecting what is already selected clears the selection.
  void select(const Selection& selection);
  /// Puts the start of a line in the console, for the user to finish.
  void draft(std::string line);

  [[nodiscard]] float px(float length) const { return look.px(length); }
  [[nodiscard]] const HistoryRow& current_row() const { return *snapshot.row(snapshot.current); }
  /// Whether the last refusal, or a problem, names this axis; or with no axis, this tensor.
  [[nodiscard]] bool is_at_fault(const Origin& origin) const;
};

class Panel {
 public:
  virtual ~Panel() = default;
  virtual void draw(Ui& ui) = 0;
};

}  // namespace fusescope::gui
