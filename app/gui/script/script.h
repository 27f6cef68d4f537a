// Scripts for the window: console lines, and what a user does with mouse and keys. See docs/window.md.
#pragma once
#include <string>
#include <string_view>

#include "gui/window.h"

namespace fusescope::gui {

/// Stops at the first line that is refused or expectation that fails. `file` is for messages.
/// The window's probe must be enabled. With `force`, each line is run as if `force` stood before it.
Result<void> run_script(Window& window, const std::string& file, std::string_view script, bool force = false);

/// Why the last command or run failed.
Diagnostic last_failure(const Snapshot& snapshot);
/// `1366x768`
Result<PixelSize> parse_window_size(std::string_view size);

}  // namespace fusescope::gui
