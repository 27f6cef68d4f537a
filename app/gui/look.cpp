#include "gui/look.h"

#include <implot.h>

#include <initializer_list>

namespace fusescope::gui {
namespace {

constexpr float text_size = 15;

ImU32 packed(Color color) { return IM_COL32(color.red, color.green, color.blue, 255); }
constexpr ImU32 rgb(uint32_t hex) { return IM_COL32(hex >> 16, (hex >> 8) & 255, hex & 255, 255); }

void set_metrics(ImGuiStyle& style, float scale) {
  style.WindowPadding = {10, 8};
  style.FramePadding = {7, 3};
  style.ItemSpacing = {6, 5};
  style.CellPadding = {6, 2};
  style.WindowRounding = style.PopupRounding = 6;
  style.ChildRounding = 5;
  style.FrameRounding = style.GrabRounding = 4;
  style.ScrollbarSize = 11;
  style.GrabMinSize = 10;
  style.SeparatorTextBorderSize = 1;
  style.ScaleAllSizes(scale);
  style.FontSizeBase = text_size;
  style.FontScaleDpi = scale;
  style.DisabledAlpha = 0.5F;
}

void set_colors(ImGuiStyle& style, const Look& look) {
  const auto set = [&](ImU32 color, std::initializer_list<ImGuiCol> slots) {
    for (const ImGuiCol slot : slots) style.Colors[slot] = as_vector(color);
  };
  set(look.text, {ImGuiCol_Text, ImGuiCol_InputTextCursor});
  set(look.quiet, {ImGuiCol_TextDisabled, ImGuiCol_ScrollbarGrabActive});
  set(look.frame, {ImGuiCol_WindowBg, ImGuiCol_MenuBarBg});
  set(0, {ImGuiCol_ChildBg, ImGuiCol_ScrollbarBg, ImGuiCol_TableHeaderBg, ImGuiCol_TableRowBg});
  set(look.raised, {ImGuiCol_PopupBg});
  set(look.border,
      {ImGuiCol_Border, ImGuiCol_Separator, ImGuiCol_TableBorderLight, ImGuiCol_TableBorderStrong});
  set(look.control, {ImGuiCol_FrameBg, ImGuiCol_Button});
  set(mix(look.control, look.text, 0.1F),
      {ImGuiCol_FrameBgHovered, ImGuiCol_FrameBgActive, ImGuiCol_ButtonHovered, ImGuiCol_ButtonActive});
  set(look.lit(), {ImGuiCol_Header, ImGuiCol_HeaderActive, ImGuiCol_HeaderHovered});
  set(with_alpha(look.accent, 0.4F), {ImGuiCol_TextSelectedBg});
  set(look.accent, {ImGuiCol_CheckMark, ImGuiCol_SliderGrab, ImGuiCol_SliderGrabActive, ImGuiCol_NavCursor,
                    ImGuiCol_PlotHistogram});
  set(with_alpha(look.quiet, 0.4F), {ImGuiCol_ScrollbarGrab});
  set(with_alpha(look.quiet, 0.7F), {ImGuiCol_ScrollbarGrabHovered});
  set(IM_COL32(0, 0, 0, 110), {ImGuiCol_ModalWindowDimBg});
}

void set_plot_style(const Look& look) {
  ImPlotStyle& style = ImPlot::GetStyle();
  style.PlotPadding = {look.px(6), look.px(6)};
  style.LabelPadding = {look.px(4), look.px(3)};
  style.PlotMinSize = {1, 1};
  style.FitPadding = {0.1F, 0.2F};
  style.LineWeight = look.px(2);
  style.MarkerSize = look.px(3);
  style.Colors[ImPlotCol_FrameBg] = style.Colors[ImPlotCol_PlotBg] = as_vector(0);
  style.Colors[ImPlotCol_PlotBorder] = as_vector(look.border);
  style.Colors[ImPlotCol_AxisText] = as_vector(look.quiet);
  style.Colors[ImPlotCol_AxisGrid] = as_vector(with_alpha(look.quiet, 0.2F));
}

}  // namespace

ImU32 with_alpha(ImU32 color, float alpha) {
  return (color & ~IM_COL32_A_MASK) | static_cast<ImU32>(alpha * 255) << IM_COL32_A_SHIFT;
}

ImU32 mix(ImU32 from, ImU32 to, float part) {
  const ImVec4 a = as_vector(from);
  const ImVec4 b = as_vector(to);
  return ImGui::ColorConvertFloat4ToU32(
      {a.x + (b.x - a.x) * part, a.y + (b.y - a.y) * part, a.z + (b.z - a.z) * part, 1});
}

ImU32 Look::fill(Tone tone) const { return packed(swatch(tone, theme).fill); }
ImU32 Look::line(Tone tone) const { return packed(swatch(tone, theme).line); }
ImU32 Look::ink(Tone tone) const { return packed(swatch(tone, theme).text); }
ImU32 Look::lit() const { return with_alpha(accent, theme == Theme::Dark ? 0.22F : 0.15F); }
ImU32 Look::hover() const { return with_alpha(text, 0.06F); }

Look apply_look(Theme theme, float scale, const Fonts& fonts) {
  const bool dark = theme == Theme::Dark;
  Look look{.theme = theme, .scale = scale, .fonts = fonts};
  look.text = look.ink(Tone::Card);
  look.quiet = look.ink(Tone::Canvas);
  look.pane = look.fill(dark ? Tone::Canvas : Tone::Card);
  look.raised = look.fill(Tone::Card);
  look.frame = dark ? mix(look.pane, IM_COL32_BLACK, 0.4F) : mix(look.fill(Tone::Canvas), look.text, 0.11F);
  look.control = mix(look.raised, look.text, 0.08F);
  look.border = mix(look.pane, look.text, 0.18F);
  look.accent = dark ? rgb(0x5aa7ff) : rgb(0x0b62d0);
  look.on_accent = dark ? rgb(0x0a1220) : rgb(0xffffff);
  look.good = look.ink(Tone::Good);
  look.bad = look.ink(Tone::Bad);
  look.changed = look.line(Tone::Changed);
  look.warning = dark ? rgb(0xf0b454) : rgb(0x9a5b00);
  look.keyword = dark ? rgb(0xc99cf2) : rgb(0x8337b8);
  look.number = dark ? rgb(0xe8a87c) : rgb(0xa5480f);
  look.function = dark ? rgb(0x7cc7d9) : rgb(0x0c6a80);

  ImGuiStyle& style = ImGui::GetStyle();
  style = ImGuiStyle();
  set_metrics(style, scale);
  set_colors(style, look);
  set_plot_style(look);
  return look;
}

UseFace::UseFace(const Look& look, Face face) {
  switch (face) {
    case Face::Text: ImGui::PushFont(look.fonts.text, text_size); break;
    case Face::Small: ImGui::PushFont(look.fonts.text, 14); break;
    case Face::Strong: ImGui::PushFont(look.fonts.strong, text_size); break;
    case Face::Heading: ImGui::PushFont(look.fonts.strong, 18); break;
    case Face::Figure: ImGui::PushFont(look.fonts.strong, 26); break;
    case Face::Code: ImGui::PushFont(look.fonts.code, 16); break;
  }
}

}  // namespace fusescope::gui
