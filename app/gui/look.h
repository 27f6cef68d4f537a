// Colours, fonts and scale. The colours that mean something come from viz/palette.h.
#pragma once
#include <imgui.h>

#include <cmath>

#include "gui/platform/fonts.h"
#include "viz/palette.h"

namespace fusescope::gui {

struct Look {
  Theme theme = Theme::Dark;
  float scale = 0;
  Fonts fonts;

  ImU32 frame = 0;    ///< Behind the panes, the menu bar and the status bar.
  ImU32 pane = 0;     ///< Behind a panel's contents.
  ImU32 raised = 0;   ///< Pop-ups and tooltips.
  ImU32 control = 0;  ///< Buttons and fields.
  ImU32 border = 0;
  ImU32 text = 0;
  ImU32 quiet = 0;
  ImU32 accent = 0;  ///< The selection, wherever it shows.
  ImU32 on_accent = 0;
  ImU32 good = 0;
  ImU32 bad = 0;
  ImU32 warning = 0;  ///< Also a search's matches.
  ImU32 changed = 0;
  ImU32 keyword = 0;
  ImU32 number = 0;
  ImU32 function = 0;

  /// A length at scale 1, in whole pixels.
  [[nodiscard]] float px(float length) const { return std::round(length * scale); }
  [[nodiscard]] ImU32 fill(Tone tone) const;
  [[nodiscard]] ImU32 line(Tone tone) const;
  [[nodiscard]] ImU32 ink(Tone tone) const;
  /// Behind whatever belongs to the selection.
  [[nodiscard]] ImU32 lit() const;
  /// Behind the row under the pointer.
  [[nodiscard]] ImU32 hover() const;
};

/// Also sets ImGui's and ImPlot's styles to match.
Look apply_look(Theme theme, float scale, const Fonts& fonts);

ImU32 with_alpha(ImU32 color, float alpha);
ImU32 mix(ImU32 from, ImU32 to, float part);
inline ImVec4 as_vector(ImU32 color) { return ImGui::ColorConvertU32ToFloat4(color); }

enum class Face : uint8_t { Text, Small, Strong, Heading, Figure, Code };

/// Sets the font until the end of the scope.
class UseFace {
 public:
  UseFace(const Look& look, Face face);
  UseFace(const UseFace&) = delete;
  UseFace& operator=(const UseFace&) = delete;
  ~UseFace() { ImGui::PopFont(); }
};

}  // namespace fusescope::gui
