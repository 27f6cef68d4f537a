// A document and the work on it. Commands go in and snapshots come out; no call but `wait_idle` waits.
#pragma once
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "workspace/commands/command.h"
#include "workspace/snapshot.h"

namespace fusescope {

struct WorkspaceOptions {
  /// Called on another thread after each new snapshot, until the workspace's destructor returns.
  std::function<void()> wake;
  /// Where settings and unsaved work are kept: see `user_config_folder`. Empty to keep nothing.
  std::string config_folder;
  /// What starts the GPU worker, such as `local_worker_command()`. Empty to use no GPU.
  std::vector<std::string> worker_command;
  /// Commands such as `ssh host` that take its place, and that of the settings' runners.
  std::vector<std::string> runners;
  bool check_in_background = true;
  double time_limit_seconds = 10;
};

/// Starts with an empty document. Every member may be called from any thread.
class Workspace {
 public:
  explicit Workspace(WorkspaceOptions options = {});
  ~Workspace();

  /// Commands take effect in order, in later snapshots. One that fails changes nothing, and is reported
  /// in the console and in `Snapshot::refusal` and `failures`.
  void post(Command command);
  /// A line as typed in the console: it is also echoed there, and remembered.
  void submit(std::string line);

  [[nodiscard]] std::shared_ptr<const Snapshot> snapshot() const;

  enum class Wait : uint8_t {
    Asked,       ///< For the commands so far, and the views and runs that they started.
    Everything,  ///< Also for the checks of history nodes.
  };
  /// For scripts and tests. Returns the snapshot that has the results.
  std::shared_ptr<const Snapshot> wait_idle(Wait wait = Wait::Asked);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace fusescope
