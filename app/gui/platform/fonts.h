// The fonts, which are compiled into the program.
#pragma once

struct ImFont;

namespace fusescope::gui {

struct Fonts {
  ImFont* text = nullptr;
  ImFont* strong = nullptr;
  ImFont* code = nullptr;
  ImFont* strong_code = nullptr;
};

/// Adds them to the current ImGui context, with `text` as its default.
Fonts load_fonts();

}  // namespace fusescope::gui
