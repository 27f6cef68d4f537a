#include "viz/palette.h"

#include <array>
#include <cmath>

namespace fusescope {
namespace {

constexpr Color rgb(uint32_t hex) {
  return {static_cast<uint8_t>(hex >> 16), static_cast<uint8_t>(hex >> 8), static_cast<uint8_t>(hex)};
}

Color mix(Color from, Color to, double share) {
  const auto part = [share](uint8_t a, uint8_t b) {
    return static_cast<uint8_t>(std::lround(a + (b - a) * share));
  };
  return {part(from.red, to.red), part(from.green, to.green), part(from.blue, to.blue)};
}

// Canvas, Card and Plain.
constexpr std::array<Swatch, 3> light_neutrals = {{{rgb(0xf4f5f7), rgb(0xb4bac4), rgb(0x5a6270)},
                                                   {rgb(0xffffff), rgb(0xc3c8d1), rgb(0x1b1f27)},
                                                   {rgb(0xeceef2), rgb(0x8790a0), rgb(0x39404d)}}};
constexpr std::array<Swatch, 3> dark_neutrals = {{{rgb(0x16181d), rgb(0x4a515e), rgb(0x9ba3b2)},
                                                  {rgb(0x22252c), rgb(0x454b57), rgb(0xe6e9ef)},
                                                  {rgb(0x30343d), rgb(0x7a8393), rgb(0xc8cdd7)}}};

// From Tone::Changed on. Blocks are blue, threads green, and what happens within a thread is warm.
constexpr std::array<uint32_t, 23> hues = {
    0xf0a000, 0x2ea04f, 0xe5484d,                                                    // Changed, Good, Bad
    0x3b82f6, 0x6d6af0, 0x22a3d6, 0x22a559, 0x14a895, 0x7fae1b,                      // Blocks, threads
    0xc08a2e, 0xa0785a, 0xd655b8,                                                    // Within a thread
    0x17a673, 0xe87a1e, 0x8b6fe0,                                                    // Memory
    0x4c8ed9, 0xe8833a, 0x45a86b, 0xb569d6, 0xd9596b, 0x2fb0ba, 0xb3a022, 0x8b82c4,  // Classes
};
static_assert(hues.size() + light_neutrals.size() == static_cast<size_t>(Tone::Class7) + 1);

Tone after(Tone first, size_t distance) { return static_cast<Tone>(static_cast<size_t>(first) + distance); }

}  // namespace

Swatch swatch(Tone tone, Theme theme) {
  const bool dark = theme == Theme::Dark;
  const std::array<Swatch, 3>& neutrals = dark ? dark_neutrals : light_neutrals;
  const auto index = static_cast<size_t>(tone);
  if (index < neutrals.size()) return neutrals[index];
  const Color hue = rgb(hues[index - neutrals.size()]);
  const Color card = neutrals[static_cast<size_t>(Tone::Card)].fill;
  return {.fill = mix(card, hue, dark ? 0.26 : 0.16),
          .line = hue,
          .text = dark ? mix(hue, rgb(0xffffff), 0.55) : mix(hue, rgb(0x000000), 0.46)};
}

Tone tone_of(Parallel type) {
  if (is_launched(type)) return after(Tone::BIDx, index_of(type));
  if (is_vector(type)) return Tone::Vectorize;
  if (type == Parallel::Serial) return Tone::Plain;
  return type == Parallel::Unroll ? Tone::Unroll : Tone::Unswitch;
}

Tone tone_of(Memory memory) {
  constexpr std::array<Tone, 4> tones = {Tone::Plain, Tone::Local, Tone::Shared, Tone::Global};
  return tones[static_cast<size_t>(memory)];
}

Tone class_tone(int number) { return after(Tone::Class0, static_cast<size_t>(number) % 8); }

}  // namespace fusescope
