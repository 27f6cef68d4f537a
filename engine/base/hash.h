#pragma once
#include <cstdint>
#include <string_view>

namespace fusescope {

/// Folds `value` into `seed`. The same on every machine, so that orders derived from it are stable.
constexpr uint64_t hash_mix(uint64_t seed, uint64_t value) {
  uint64_t bits = (seed * 0x9e3779b97f4a7c15ULL) + value + 0x632be59bd9b4e019ULL;
  bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9ULL;
  bits = (bits ^ (bits >> 27)) * 0x94d049bb133111ebULL;
  return bits ^ (bits >> 31);
}

constexpr uint64_t hash_text(std::string_view text) {
  uint64_t hash = text.size();
  for (const char letter : text) hash = hash_mix(hash, static_cast<unsigned char>(letter));
  return hash;
}

}  // namespace fusescope
