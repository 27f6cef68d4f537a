#pragma once
#include <span>
#include <string>

#include "gui/window.h"

namespace fusescope::gui {

/// Checks one of a script's expectations, given the words after `expect`.
Result<void> check_expectation(Window& window, std::span<const std::string> words);

}  // namespace fusescope::gui
