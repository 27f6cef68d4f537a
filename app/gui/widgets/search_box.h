// A field that steps through matches: Enter goes to the next, Shift+Enter to the one before.
#pragma once
#include <string>
#include <string_view>

#include "gui/ui.h"

namespace fusescope::gui {

struct SearchBox {
  enum class Event : uint8_t { None, Edited, Moved };

  std::string query;
  size_t current = 0;  ///< Among the matches.

  /// `matches` is how many the query had when it was last edited.
  Event draw(Ui& ui, std::string_view name, size_t matches, float width, bool focus);
};

}  // namespace fusescope::gui
