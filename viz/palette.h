// The colours of graphs and of the window: one for each parallel type and memory kind, in both themes.
// A colour is never the only cue; whatever has one also spells out what it stands for.
#pragma once
#include <cstdint>

#include "base/parallel.h"

namespace fusescope {

enum class Theme : uint8_t { Light, Dark };

struct Color {
  uint8_t red = 0;
  uint8_t green = 0;
  uint8_t blue = 0;

  bool operator==(const Color&) const = default;
};

/// What a colour means.
// clang-format off
enum class Tone : uint8_t {
  Canvas,  ///< The background; its `text` is for quiet remarks.
  Card,    ///< A surface on the canvas; its `text` is the ordinary one.
  Plain,   ///< A chip with nothing to say, such as a serial axis.
  Changed, Good, Bad,
  BIDx, BIDy, BIDz, TIDx, TIDy, TIDz, Unroll, Unswitch, Vectorize,
  Local, Shared, Global,
  Class0, Class1, Class2, Class3, Class4, Class5, Class6, Class7,
};
// clang-format on

/// `text` is readable on `fill`, on a card and on the canvas.
struct Swatch {
  Color fill;
  Color line;
  Color text;
};

Color mix(Color from, Color to, double share);
Swatch swatch(Tone tone, Theme theme);
Tone tone_of(Parallel type);
Tone tone_of(Memory memory);
/// For the `number`th class of mapped axes. Tones repeat, so a class also has a tag.
Tone class_tone(int number);

}  // namespace fusescope
