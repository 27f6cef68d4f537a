#include "gui/platform/fonts.h"

#include <imgui.h>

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

}  // namespace

Fonts load_fonts() {
  return {
      .text = add_font_with_symbols(fusescope_text_font_begin, fusescope_text_font_end),
      .strong = add_font_with_symbols(fusescope_strong_font_begin, fusescope_strong_font_end),
      .code = add_font_with_symbols(fusescope_code_font_begin, fusescope_code_font_end),
      .strong_code = add_font_with_symbols(fusescope_strong_code_font_begin, fusescope_strong_code_font_end)};
}

}  // namespace fusescope::gui
