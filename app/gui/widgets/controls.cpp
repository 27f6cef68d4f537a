#include "gui/widgets/controls.h"

#include <imgui_internal.h>
#include <imgui_stdlib.h>

#include <algorithm>
#include <cctype>
#include <cmath>

namespace fusescope::gui {
namespace {

// ImGui hides whatever follows "##" in a label; a zero-width space keeps a user's text whole.
std::string as_label(std::string_view content) {
  std::string label;
  for (const char letter : content) {
    if (letter == '#' && label.ends_with('#')) label += "\u200b";
    label += letter;
  }
  return label;
}

std::string hidden_label(std::string_view name) { return cat("##", name); }

/// ImGui may end a line after any `.` or `,`, which would cut 1.5 or 4,096 in two.
bool has_breakable_number(std::string_view content) {
  const auto is_digit = [](char letter) { return letter >= '0' && letter <= '9'; };
  for (size_t at = 1; at + 1 < content.size(); ++at) {
    if ((content[at] == '.' || content[at] == ',') && is_digit(content[at - 1]) && is_digit(content[at + 1]))
      return true;
  }
  return false;
}

}  // namespace

std::string wrapped_at_spaces(std::string_view content, float width) {
  std::string wrapped(content);
  size_t line = 0;
  size_t space = 0;
  for (size_t at = 0; at <= content.size(); ++at) {
    if (at < content.size() && content[at] != ' ' && content[at] != '\n') continue;
    if (space > line && text_extent(content.substr(line, at - line)).x > width) {
      wrapped[space] = '\n';
      line = space + 1;
    }
    space = at;
    if (at < content.size() && content[at] == '\n') line = at + 1;
  }
  return wrapped;
}

float paint_text(ImVec2 at, ImU32 color, std::string_view text) {
  ImGui::GetWindowDrawList()->AddText(at, color, text.data(), text.data() + text.size());
  return at.x + text_extent(text).x;
}

float paint_text_within(ImVec2 at, float right, ImU32 color, std::string_view text) {
  text = text.substr(0, text.find('\n'));
  if (at.x + text_extent(text).x <= right) return paint_text(at, color, text);
  const float room = right - at.x - text_extent("…").x;
  if (room <= 0) return at.x;
  const char* const start = text.data();
  const char* end = nullptr;
  ImGui::GetFont()->CalcTextSizeA(ImGui::GetFontSize(), room, 0, start, start + text.size(), &end);
  return paint_text(at, color, cat(std::string_view(start, end), "…"));
}

void text(std::string_view content, ImU32 color) {
  ImGui::PushStyleColor(ImGuiCol_Text, color);
  const char* begin = content.empty() ? "" : content.data();
  ImGui::TextUnformatted(begin, begin + content.size());
  ImGui::PopStyleColor();
}

void paragraph(Ui& ui, std::string_view content, ImU32 color, std::string_view name) {
  const bool in_tooltip = (ImGui::GetCurrentWindowRead()->Flags & ImGuiWindowFlags_Tooltip) != 0;
  const float edge = in_tooltip ? ui.px(460) : 0;
  ImGui::PushTextWrapPos(edge);
  if (has_breakable_number(content)) {
    text(wrapped_at_spaces(content, ImGui::CalcWrapWidthForPos(ImGui::GetCursorScreenPos(), edge)), color);
  } else {
    text(content, color);
  }
  ImGui::PopTextWrapPos();
  if (in_tooltip && name.empty()) name = "tooltip";
  if (!name.empty()) ui.probe.item(name, content);
}

void empty_state(Ui& ui, std::string_view name, std::string_view title, std::string_view advice) {
  const ImVec2 room = ImGui::GetContentRegionAvail();
  const float width = std::min(room.x, ui.px(380));
  const ImVec2 block = ImGui::CalcTextSize(advice.data(), advice.data() + advice.size(), false, width);
  const float left = ImGui::GetCursorPosX();
  const float height = block.y + ImGui::GetTextLineHeightWithSpacing();
  ImGui::SetCursorPosY(ImGui::GetCursorPosY() + std::floor(std::max(0.0F, (room.y - height) * 0.45F)));
  {
    const UseFace face(ui.look, Face::Strong);
    ImGui::SetCursorPosX(left + std::floor(std::max(0.0F, (room.x - text_extent(title).x) / 2)));
    paragraph(ui, title, ui.look.text, name);
  }
  ImGui::SetCursorPosX(left + std::floor((room.x - block.x) / 2));
  ImGui::PushTextWrapPos(ImGui::GetCursorPosX() + width);
  text(advice, ui.look.quiet);
  ImGui::PopTextWrapPos();
  ui.probe.item(name, advice);
}

void same_line_if_fits(float width) {
  ImGui::SameLine();
  if (ImGui::GetContentRegionAvail().x < width) ImGui::NewLine();
}

void align_right(float width) {
  ImGui::SameLine();
  ImGui::SetCursorPosX(ImGui::GetCursorPosX() + std::max(0.0F, ImGui::GetContentRegionAvail().x - width));
}

float button_width(std::string_view label) {
  return text_extent(label).x + 2 * ImGui::GetStyle().FramePadding.x;
}

bool button(Ui& ui, std::string_view name, std::string_view label, const ButtonStyle& style) {
  const Look& look = ui.look;
  const ImVec2 size(button_width(label), ImGui::GetFrameHeight());
  ImGui::BeginDisabled(!style.enabled);
  const bool pressed = ImGui::InvisibleButton(hidden_label(name).c_str(), size);
  ui.probe.item(name, label, {.selected = style.on});
  ImGui::EndDisabled();
  // Lines up the text that follows, as ImGui's own buttons do.
  ImGuiWindow* window = ImGui::GetCurrentWindow();
  const ImVec2 padding = ImGui::GetStyle().FramePadding;
  window->DC.PrevLineTextBaseOffset = std::max(window->DC.PrevLineTextBaseOffset, padding.y);

  const bool hovered = ImGui::IsItemHovered();
  ImU32 fill = look.control;
  ImU32 ink = look.text;
  if (!style.enabled) {
    fill = with_alpha(look.control, 0.45F);
    ink = with_alpha(look.quiet, 0.7F);
  } else if (style.primary) {
    fill = look.accent;
    ink = look.on_accent;
  } else if (style.on) {
    fill = mix(look.control, look.accent, 0.3F);
  }
  if (hovered) fill = mix(fill, look.text, ImGui::IsItemActive() ? 0.22F : 0.12F);
  const ImVec2 min = ImGui::GetItemRectMin();
  const float rounding = ImGui::GetStyle().FrameRounding;
  if (!style.flat || hovered || style.on)
    window->DrawList->AddRectFilled(min, ImGui::GetItemRectMax(), fill, rounding);
  if (style.on) window->DrawList->AddRect(min, ImGui::GetItemRectMax(), look.accent, rounding);
  paint_text({min.x + padding.x, min.y + padding.y}, ink, label);
  item_tip(ui, style.tip);
  return pressed;
}

std::optional<int64_t> scrubber(Ui& ui, std::string_view name, std::string_view label, float width,
                                int64_t value, int64_t count) {
  ImGui::InvisibleButton(std::string(name).c_str(), {width, ImGui::GetFrameHeight()});
  ui.probe.item(name, label);
  const ImVec2 min = ImGui::GetItemRectMin();
  const ImVec2 max = ImGui::GetItemRectMax();
  ImDrawList* list = ImGui::GetWindowDrawList();
  list->AddRectFilled(min, max, ui.look.control, ui.px(4));
  list->AddRectFilled(
      min,
      {min.x + std::max(width * static_cast<float>(value + 1) / static_cast<float>(count), ui.px(4)), max.y},
      with_alpha(ui.look.accent, 0.4F), ui.px(4));
  paint_text({min.x + ui.px(8), min.y + ImGui::GetStyle().FramePadding.y}, ui.look.text, label);
  int64_t wanted = value;
  if (ImGui::IsItemHovered()) wanted += std::lround(ImGui::GetIO().MouseWheel);
  if (ImGui::IsItemActive())
    wanted = static_cast<int64_t>((ImGui::GetMousePos().x - min.x) / width * static_cast<float>(count));
  wanted = std::clamp<int64_t>(wanted, 0, count - 1);
  return wanted == value ? std::nullopt : std::optional(wanted);
}

bool row_button(Ui& ui, std::string_view name, std::string_view content, float height, WidgetState state) {
  const ImVec2 size(std::max(1.0F, ImGui::GetContentRegionAvail().x), height);
  const bool pressed = ImGui::InvisibleButton(hidden_label(name).c_str(), size);
  ui.probe.item(name, content, state);
  if (state.selected || ImGui::IsItemHovered()) {
    ImGui::GetWindowDrawList()->AddRectFilled(ImGui::GetItemRectMin(), ImGui::GetItemRectMax(),
                                              state.selected ? ui.look.lit() : ui.look.hover(), ui.px(3));
  }
  return pressed;
}

bool text_field(Ui& ui, std::string_view name, const char* hint, std::string& content, float width,
                ImGuiInputTextFlags flags, ImGuiInputTextCallback callback, void* data) {
  ImGui::SetNextItemWidth(width);
  const bool result =
      ImGui::InputTextWithHint(hidden_label(name).c_str(), hint, &content, flags, callback, data);
  ui.probe.item(name, content, {.selected = ImGui::IsItemActive()});
  if (ImGui::IsItemActive()) {
    ImGui::GetWindowDrawList()->AddRect(ImGui::GetItemRectMin(), ImGui::GetItemRectMax(), ui.look.accent,
                                        ImGui::GetStyle().FrameRounding);
  }
  return result;
}

bool begin_dropdown(Ui& ui, std::string_view name, std::string_view label, std::string_view tip) {
  const std::string popup = cat(name, " menu");
  if (button(ui, name, cat(label, " ▾"), {.tip = tip})) ImGui::OpenPopup(popup.c_str());
  if (!ImGui::IsPopupOpen(popup.c_str())) return false;
  const ImVec2 screen = ImGui::GetIO().DisplaySize;
  const ImVec2 min = ImGui::GetItemRectMin();
  const ImVec2 max = ImGui::GetItemRectMax();
  // It opens towards the side of the window that has more room.
  const bool leftwards = min.x > screen.x / 2;
  const bool upwards = min.y > screen.y * 0.6F;
  ImGui::SetNextWindowPos({leftwards ? max.x : min.x, upwards ? min.y : max.y}, ImGuiCond_Always,
                          {leftwards ? 1.0F : 0.0F, upwards ? 1.0F : 0.0F});
  ImGui::SetNextWindowSizeConstraints({0, 0},
                                      {screen.x / 2, (upwards ? min.y : screen.y - max.y) - ui.px(8)});
  return ImGui::BeginPopup(popup.c_str());
}

bool begin_menu(Ui& ui, std::string_view name, const char* label) {
  // Once the menu is open its own window is current, so the place of its title is noted first.
  const ImVec2 at = ImGui::GetCursorScreenPos();
  const float top = at.y + ImGui::GetCurrentWindowRead()->DC.CurrLineTextBaseOffset;
  ui.probe.area(name, {at.x, top}, {at.x + text_extent(label).x, top + ImGui::GetTextLineHeight()}, label);
  return ImGui::BeginMenu(label);
}

bool menu_item(Ui& ui, std::string_view name, std::string_view label, std::string_view shortcut,
               WidgetState state) {
  const bool chosen = ImGui::MenuItem(cat(as_label(label), "###", name).c_str(),
                                      std::string(shortcut).c_str(), state.selected, state.enabled);
  ui.probe.item(name, label, state);
  return chosen;
}

bool begin_dialog(Ui& ui, const char* name, std::string_view title, float width) {
  if (!ImGui::IsPopupOpen(name)) return false;
  const ImVec2 screen = ImGui::GetIO().DisplaySize;
  width = std::min(ui.px(width), screen.x - ui.px(20));
  ImGui::SetNextWindowPos({screen.x / 2, screen.y * 0.42F}, ImGuiCond_Always, {0.5F, 0.42F});
  ImGui::SetNextWindowSizeConstraints({width, 0}, {width, screen.y - ui.px(20)});
  ImGui::PushStyleVar(ImGuiStyleVar_WindowPadding, {ui.px(16), ui.px(14)});
  const bool open = ImGui::BeginPopupModal(
      name, nullptr,
      ImGuiWindowFlags_NoTitleBar | ImGuiWindowFlags_AlwaysAutoResize | ImGuiWindowFlags_NoMove);
  ImGui::PopStyleVar();
  if (!open) return false;
  const UseFace face(ui.look, Face::Heading);
  paragraph(ui, title, ui.look.text, name);
  ImGui::Spacing();
  return true;
}

bool dialog_buttons(Ui& ui, std::string_view name, std::string_view accept, bool entered, bool enabled) {
  ImGui::Spacing();
  ImGui::Dummy({0, 0});
  const std::string_view dismiss = accept.empty() ? "Close" : "Cancel";
  align_right(button_width(dismiss) +
              (accept.empty() ? 0 : button_width(accept) + ImGui::GetStyle().ItemSpacing.x));
  const bool dismissed = button(ui, cat(name, "/cancel"), dismiss) || ImGui::IsKeyPressed(ImGuiKey_Escape);
  bool accepted = entered && enabled;
  if (!accept.empty()) {
    ImGui::SameLine();
    accepted |= button(ui, cat(name, "/ok"), accept, {.enabled = enabled, .primary = true});
  }
  if (dismissed) ImGui::CloseCurrentPopup();
  return accepted;
}

void begin_scrolling(const char* name, float below, ImGuiWindowFlags flags) {
  ImGui::BeginChild(name, {0, -below}, ImGuiChildFlags_None, flags);
}

std::optional<size_t> option_row(Ui& ui, std::string_view name, std::span<const Option> options,
                                 size_t chosen) {
  std::optional<size_t> clicked;
  for (size_t i = 0; i < options.size(); ++i) {
    if (i > 0) ImGui::SameLine(0, ui.px(2));
    const Option& option = options[i];
    if (button(ui, cat(name, '/', option.word), option.label, {.on = i == chosen, .tip = option.tip}))
      clicked = i;
  }
  return clicked;
}

bool item_right_clicked() {
  return ImGui::IsMouseReleased(ImGuiMouseButton_Right) &&
         ImGui::IsItemHovered(ImGuiHoveredFlags_AllowWhenBlockedByPopup);
}

bool begin_item_tip() {
  if (!ImGui::IsItemHovered(ImGuiHoveredFlags_DelayShort | ImGuiHoveredFlags_AllowWhenDisabled)) return false;
  // A tip would hide what a click has just changed, so it waits for the pointer to move on.
  const ImGuiIO& io = ImGui::GetIO();
  const bool just_clicked =
      io.MousePos.x == io.MouseClickedPos[0].x && io.MousePos.y == io.MouseClickedPos[0].y;
  if (just_clicked || ImGui::IsAnyMouseDown()) return false;
  // In a menu it stands to the side, clear of the other choices.
  const ImGuiWindow* window = ImGui::GetCurrentWindowRead();
  if ((window->Flags & ImGuiWindowFlags_Popup) != 0) {
    const bool leftwards = window->Rect().GetCenter().x > io.DisplaySize.x / 2;
    const bool upwards = io.MousePos.y > io.DisplaySize.y / 2;
    ImGui::SetNextWindowPos({leftwards ? window->Pos.x - 2 : window->Rect().Max.x + 2,
                             upwards ? ImGui::GetItemRectMax().y : ImGui::GetItemRectMin().y},
                            ImGuiCond_Always, {leftwards ? 1.0F : 0.0F, upwards ? 1.0F : 0.0F});
  }
  return ImGui::BeginTooltip();
}

void item_tip(Ui& ui, std::string_view content) {
  if (content.empty() || !begin_item_tip()) return;
  {
    const UseFace face(ui.look, Face::Text);
    paragraph(ui, content, ui.look.text);
  }
  ImGui::EndTooltip();
}

size_t find_ignoring_case(std::string_view whole, std::string_view part, size_t from) {
  if (part.empty() || from >= whole.size()) return std::string_view::npos;
  const auto same = [](unsigned char a, unsigned char b) { return std::tolower(a) == std::tolower(b); };
  const auto* found = std::search(whole.begin() + from, whole.end(), part.begin(), part.end(), same);
  return found == whole.end() ? std::string_view::npos : static_cast<size_t>(found - whole.begin());
}

}  // namespace fusescope::gui
