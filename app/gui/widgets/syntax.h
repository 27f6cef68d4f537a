// Code in colour: the loop nest, CUDA, PTX and SASS.
#pragma once
#include <string_view>

#include "gui/ui.h"

namespace fusescope::gui {

/// Paints one line in the current font.
void paint_code(const Look& look, ImVec2 at, CodeKind kind, std::string_view line);

/// The background and the sign of an added or removed line, between `min` and `max`.
void paint_change(const Look& look, ImVec2 min, ImVec2 max, float sign_x, Change change);

}  // namespace fusescope::gui
