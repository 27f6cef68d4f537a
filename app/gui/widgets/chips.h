// Axes and memory kinds as chips.
#pragma once
#include <string>
#include <string_view>

#include "gui/ui.h"

namespace fusescope::gui {

/// Lays out one axis of the row after those before it, wrapping where it must, as the last item.
/// `name` is for scripts. `state` decides its outline.
bool axis_chip(Ui& ui, std::string_view name, const TensorRow& row, size_t position, WidgetState state);

/// "local", "folded", "input"; empty when there is nothing to say.
std::string_view storage_word(const TensorRow& row);
float tag_width(const Ui& ui, std::string_view label);
/// A small coloured label, as the last item.
void tag(Ui& ui, std::string_view name, std::string_view label, Tone tone);

}  // namespace fusescope::gui
