// The fonts, which are compiled into the program, and the system's for what they lack.
#pragma once
#include <map>
#include <set>
#include <string>
#include <string_view>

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

/// Fonts for Chinese, Japanese and Korean are too large to carry, or to load before someone needs one.
class SystemFonts {
 public:
  /// Between frames. Merges into `fonts` one of the system's for each letter that they lack, if there is one.
  void cover(const Fonts& fonts, std::string_view text);
  void cover(const Fonts& fonts, char32_t letter);

 private:
  std::set<char32_t> asked_;
  std::map<std::string, std::string> files_;  ///< By path. ImGui reads them as it needs letters.
};

}  // namespace fusescope::gui
