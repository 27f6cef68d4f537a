// The window's basic widgets. Each takes a `name`, by which scripts find it and ImGui tells it apart.
#pragma once
#include <algorithm>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "base/enum_table.h"
#include "gui/ui.h"

namespace fusescope::gui {

inline ImVec2 text_extent(std::string_view text) {
  return ImGui::CalcTextSize(text.data(), text.data() + text.size());
}
/// With a newline in place of each space after which a word would pass `width`.
std::string wrapped_at_spaces(std::string_view content, float width);
/// Draws at a screen position without making an item, and returns where the text ends.
float paint_text(ImVec2 at, ImU32 color, std::string_view text);
/// The same, ending in "…" if it would pass `right`.
float paint_text_within(ImVec2 at, float right, ImU32 color, std::string_view text);

/// One line.
void text(std::string_view content, ImU32 color);
/// Wrapped at the window's edge, or in a tooltip at a readable width. Scripts see it if it has a name.
void paragraph(Ui& ui, std::string_view content, ImU32 color, std::string_view name = {});
/// Says, in the middle of a panel, why it is empty and what to do next.
void empty_state(Ui& ui, std::string_view name, std::string_view title, std::string_view advice);

/// Continues the line if an item of this width fits on it.
void same_line_if_fits(float width);
/// Continues the line with `width` left before its right end, if that is further right.
void align_right(float width);

struct ButtonStyle {
  bool enabled = true;
  bool on = false;       ///< A toggle that is on, or the chosen one of several.
  bool primary = false;  ///< The main thing to do here.
  bool flat = false;     ///< No background until it is hovered.
  std::string_view tip;
};
float button_width(std::string_view label);
bool button(Ui& ui, std::string_view name, std::string_view label, const ButtonStyle& style = {});

/// A bar that is filled up to `value`, one of `count`. Returns another while it is dragged or scrolled there.
std::optional<int64_t> scrubber(Ui& ui, std::string_view name, std::string_view label, float width,
                                int64_t value, int64_t count);

/// A row as wide as its window, to be painted on. True when it is clicked.
bool row_button(Ui& ui, std::string_view name, std::string_view content, float height, WidgetState state);

bool text_field(Ui& ui, std::string_view name, const char* hint, std::string& content, float width,
                ImGuiInputTextFlags flags = 0, ImGuiInputTextCallback callback = nullptr,
                void* data = nullptr);

/// A button that opens a menu below itself. If true, call `ImGui::EndPopup` after the items.
bool begin_dropdown(Ui& ui, std::string_view name, std::string_view label, std::string_view tip = {});
bool begin_menu(Ui& ui, std::string_view name, const char* label);
bool menu_item(Ui& ui, std::string_view name, std::string_view label, std::string_view shortcut = {},
               WidgetState state = {});

/// A modal box in the middle of the window. If true, call `ImGui::EndPopup` after its contents.
bool begin_dialog(Ui& ui, const char* name, std::string_view title, float width);
/// A dialog's last row. Cancel and Escape close the dialog. True if it was accepted, which `entered` also
/// does; closing it then is up to the caller.
bool dialog_buttons(Ui& ui, std::string_view name, std::string_view accept, bool entered,
                    bool enabled = true);

/// Fills the rest of the window, but for `below`. Call `ImGui::EndChild` afterwards.
void begin_scrolling(const char* name, float below = 0, ImGuiWindowFlags flags = 0);
/// Buttons side by side, named `NAME/WORD`, of which `chosen` is on. Returns the one that was clicked.
struct Option {
  std::string_view word;
  std::string_view label;
  std::string_view tip;
};
std::optional<size_t> option_row(Ui& ui, std::string_view name, std::span<const Option> options,
                                 size_t chosen);
template <class Enum>
std::optional<Enum> option_row(Ui& ui, std::string_view name, const EnumTable<Enum, Option>& options,
                               Enum chosen) {
  const auto row = static_cast<size_t>(std::ranges::find(options.keys(), chosen) - options.keys().begin());
  return option_row(ui, name, std::span(options), row).transform([&](size_t at) {
    return options.keys()[at];
  });
}
/// Whether the last item was clicked with the right button.
bool item_right_clicked();

/// Opens a tooltip if the last item has been hovered for a moment, even a disabled one.
/// If true, call `ImGui::EndTooltip`.
bool begin_item_tip();
void item_tip(Ui& ui, std::string_view content);

/// Where `part` first stands in `whole` from `from` on, ignoring case; npos if nowhere or if it is empty.
size_t find_ignoring_case(std::string_view whole, std::string_view part, size_t from = 0);

}  // namespace fusescope::gui
