// What the Debugger tab and the CUDA view show of the debugger.
#pragma once
#include <memory>
#include <string>
#include <vector>

#include "debug/stepping/state.h"

namespace fusescope {

struct DebuggerView {
  std::vector<int> breakpoints;      ///< CUDA lines, sorted.
  std::vector<std::string> watches;  ///< `y[3, 5]`
  int ride = 0;                      ///< Grows with each start; 0 while it is not started.
  bool moving = false;
  std::shared_ptr<const DebugState> state;  ///< Of the last stop; null before the first.
  std::string other_sizes;                  ///< Those that it runs at, unless they are the fusion's own.
};

struct Session;
struct Command;

/// Action::Debug to Action::EndDebug.
Result<void> run_debugger_command(Session& session, const Command& command);
/// Ends the debugger once the code or the data has changed. Breakpoints stay where their lines do.
void refresh_debugger(Session& session);
void pause_debugger(Session& session);

}  // namespace fusescope
