#include "gui/platform/fonts.h"

#include <fontconfig/fontconfig.h>
#include <imgui.h>

#include <algorithm>
#include <memory>

#include "base/files.h"
#include "base/utf8.h"

// The assembler reads the file, which costs far less than compiling it as an array.
#define EMBED_FONT(symbol, file)                                                                          \
  asm(".pushsection .rodata\n" #symbol "_begin: .incbin \"" FUSESCOPE_FONT_FOLDER "/" file "\"\n" #symbol \
      "_end:\n.popsection");                                                                              \
  extern "C" char symbol##_begin[], symbol##_end[]

EMBED_FONT(fusescope_text_font, "Ubuntu-R.ttf");
EMBED_FONT(fusescope_strong_font, "Ubuntu-M.ttf");
EMBED_FONT(fusescope_code_font, "SourceCodePro-Medium.ttf");
EMBED_FONT(fusescope_strong_code_font, "SourceCodePro-Bold.ttf");
EMBED_FONT(fusescope_symbol_font, "DejaVuSans.ttf");

namespace fusescope::gui {
namespace {

ImFont* add_font(char* begin, const char* end, bool merged) {
  ImFontConfig config;
  config.FontDataOwnedByAtlas = false;
  config.MergeMode = merged;
  return ImGui::GetIO().Fonts->AddFontFromMemoryTTF(begin, static_cast<int>(end - begin), 0, &config);
}

ImFont* add_font_with_symbols(char* begin, const char* end) {
  add_font(begin, end, false);
  return add_font(fusescope_symbol_font_begin, fusescope_symbol_font_end, true);
}

/// The file, and the place in it, of the font that Fontconfig prefers for the letter.
std::optional<std::pair<std::string, int>> system_font_with(char32_t letter) {
  using Pattern = std::unique_ptr<FcPattern, decltype(&FcPatternDestroy)>;
  const std::unique_ptr<FcCharSet, decltype(&FcCharSetDestroy)> letters(FcCharSetCreate(), FcCharSetDestroy);
  FcCharSetAddChar(letters.get(), letter);
  // ImGui draws neither variable fonts nor bitmaps.
  const Pattern wanted(FcPatternBuild(nullptr, FC_CHARSET, FcTypeCharSet, letters.get(), FC_OUTLINE,
                                      FcTypeBool, FcTrue, FC_VARIABLE, FcTypeBool, FcFalse, nullptr),
                       FcPatternDestroy);
  FcConfigSubstitute(nullptr, wanted.get(), FcMatchPattern);
  FcDefaultSubstitute(wanted.get());
  FcResult result = FcResultNoMatch;
  const Pattern found(FcFontMatch(nullptr, wanted.get(), &result), FcPatternDestroy);
  FcCharSet* has = nullptr;
  FcChar8* file = nullptr;
  int index = 0;
  if (!found || FcPatternGetCharSet(found.get(), FC_CHARSET, 0, &has) != FcResultMatch ||
      FcCharSetHasChar(has, letter) == FcFalse ||
      FcPatternGetString(found.get(), FC_FILE, 0, &file) != FcResultMatch)
    return std::nullopt;
  FcPatternGetInteger(found.get(), FC_INDEX, 0, &index);
  return std::pair(std::string(reinterpret_cast<const char*>(file)), index & 0xffff);
}

}  // namespace

void SystemFonts::cover(const Fonts& fonts, std::string_view text) {
  if (std::ranges::all_of(text, [](unsigned char byte) { return byte < 0x80; })) return;
  while (!text.empty()) cover(fonts, take_code_point(text).value_or(0));
}

void SystemFonts::cover(const Fonts& fonts, char32_t letter) {
  if (letter < 0x100 || letter > IM_UNICODE_CODEPOINT_MAX || !asked_.insert(letter).second ||
      fonts.text->IsGlyphInFont(static_cast<ImWchar>(letter)))
    return;
  const auto font = system_font_with(letter);
  if (!font || files_.contains(font->first)) return;
  std::string& bytes = files_[font->first] = read_file(font->first).value_or("");
  ImFontAtlas& atlas = *ImGui::GetIO().Fonts;
  for (ImFont* face : {fonts.text, fonts.strong, fonts.code, fonts.strong_code}) {
    ImFontConfig config;
    config.FontDataOwnedByAtlas = false;
    config.MergeMode = true;
    config.DstFont = face;
    config.FontNo = font->second;
    config.Flags = ImFontFlags_NoLoadError;
    if (bytes.empty() ||
        atlas.AddFontFromMemoryTTF(bytes.data(), static_cast<int>(bytes.size()), 0, &config) == nullptr)
      return;
  }
}

Fonts load_fonts() {
  return {
      .text = add_font_with_symbols(fusescope_text_font_begin, fusescope_text_font_end),
      .strong = add_font_with_symbols(fusescope_strong_font_begin, fusescope_strong_font_end),
      .code = add_font_with_symbols(fusescope_code_font_begin, fusescope_code_font_end),
      .strong_code = add_font_with_symbols(fusescope_strong_code_font_begin, fusescope_strong_code_font_end)};
}

}  // namespace fusescope::gui
