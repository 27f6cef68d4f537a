#include "viz/palette.h"

#include <array>
#include <cmath>

namespace fusescope {
namespace {

constexpr Color rgb(uint32_t hex) {
  return {static_cast<uint8_t>(hex >> 16), static_cast<uint8_t>(hex >> 8), static_cast<uint8_t>(hex)};
}

/// One hue, from which both themes' colours are mixed, or else the colours of each.
struct ToneColors {
  uint32_t hue = 0;
  Swatch light;
  Swatch dark;
};

constexpr Swatch neutral(uint32_t fill, uint32_t line, uint32_t text) {
  return {rgb(fill), rgb(line), rgb(text)};
}

// Blocks are blue, threads green, and what happens within a thread is warm.
constexpr EnumTable<Tone, ToneColors> tone_colors = {{
    {Tone::Canvas, {0, neutral(0xf4f5f7, 0xb4bac4, 0x5a6270), neutral(0x16181d, 0x4a515e, 0x9ba3b2)}},
    {Tone::Card, {0, neutral(0xffffff, 0xc3c8d1, 0x1b1f27), neutral(0x22252c, 0x454b57, 0xe6e9ef)}},
    {Tone::Plain, {0, neutral(0xeceef2, 0x8790a0, 0x39404d), neutral(0x30343d, 0x7a8393, 0xc8cdd7)}},
    {Tone::Changed, {0xf0a000}},
    {Tone::Good, {0x2ea04f}},
    {Tone::Bad, {0xe5484d}},
    {Tone::BIDx, {0x3b82f6}},
    {Tone::BIDy, {0x6d6af0}},
    {Tone::BIDz, {0x22a3d6}},
    {Tone::TIDx, {0x22a559}},
    {Tone::TIDy, {0x14a895}},
    {Tone::TIDz, {0x7fae1b}},
    {Tone::Unroll, {0xc08a2e}},
    {Tone::Unswitch, {0xa0785a}},
    {Tone::Vectorize, {0xd655b8}},
    {Tone::Local, {0x17a673}},
    {Tone::Shared, {0xe87a1e}},
    {Tone::Global, {0x8b6fe0}},
    {Tone::Class0, {0x4c8ed9}},
    {Tone::Class1, {0xe8833a}},
    {Tone::Class2, {0x45a86b}},
    {Tone::Class3, {0xb569d6}},
    {Tone::Class4, {0xd9596b}},
    {Tone::Class5, {0x2fb0ba}},
    {Tone::Class6, {0xb3a022}},
    {Tone::Class7, {0x8b82c4}},
}};

}  // namespace

Color mix(Color from, Color to, double share) {
  const auto part = [share](uint8_t a, uint8_t b) {
    return static_cast<uint8_t>(std::lround(a + (b - a) * share));
  };
  return {part(from.red, to.red), part(from.green, to.green), part(from.blue, to.blue)};
}

Swatch swatch(Tone tone, Theme theme) {
  const bool dark = theme == Theme::Dark;
  const ToneColors& colors = tone_colors[tone];
  if (colors.hue == 0) return dark ? colors.dark : colors.light;
  const Color hue = rgb(colors.hue);
  return {.fill = mix(swatch(Tone::Card, theme).fill, hue, dark ? 0.26 : 0.16),
          .line = hue,
          .text = dark ? mix(hue, rgb(0xffffff), 0.55) : mix(hue, rgb(0x000000), 0.46)};
}

Tone tone_of(Parallel type) {
  constexpr EnumTable<Parallel, Tone> tones = {{{Parallel::BIDx, Tone::BIDx},
                                                {Parallel::BIDy, Tone::BIDy},
                                                {Parallel::BIDz, Tone::BIDz},
                                                {Parallel::TIDx, Tone::TIDx},
                                                {Parallel::TIDy, Tone::TIDy},
                                                {Parallel::TIDz, Tone::TIDz},
                                                {Parallel::Serial, Tone::Plain},
                                                {Parallel::Unroll, Tone::Unroll},
                                                {Parallel::Unswitch, Tone::Unswitch},
                                                {Parallel::Vectorize, Tone::Vectorize},
                                                {Parallel::MisalignedVectorize, Tone::Vectorize}}};
  return tones[type];
}

Tone tone_of(Memory memory) {
  constexpr EnumTable<Memory, Tone> tones = {{{Memory::Auto, Tone::Plain},
                                              {Memory::Local, Tone::Local},
                                              {Memory::Shared, Tone::Shared},
                                              {Memory::Global, Tone::Global}}};
  return tones[memory];
}

Tone class_tone(int number) {
  using enum Tone;
  constexpr std::array tones = {Class0, Class1, Class2, Class3, Class4, Class5, Class6, Class7};
  return tones[static_cast<size_t>(number) % tones.size()];
}

}  // namespace fusescope
