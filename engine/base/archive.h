// Values as bytes. A struct lists its members in `fields()`. Numbers are little-endian, and a list starts
// with its length.
#pragma once
#include <bit>
#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>
#include <tuple>
#include <type_traits>

namespace fusescope::archive {

static_assert(std::endian::native == std::endian::little);

/// Walks a value for a Writer or a Reader, so that the two cannot disagree.
template <class Archive, class T>
void transfer(Archive& archive, T& value) {
  if constexpr (std::is_same_v<T, bool>) {
    uint8_t byte = value ? 1 : 0;
    archive.bytes(&byte, 1);
    value = byte != 0;
  } else if constexpr (std::is_arithmetic_v<T> || std::is_enum_v<T>) {
    archive.bytes(&value, sizeof value);
  } else if constexpr (requires { value.fields(); }) {
    std::apply([&](auto&... field) { (transfer(archive, field), ...); }, value.fields());
  } else if constexpr (std::is_same_v<T, std::string>) {
    value.resize(archive.length(value.size()));
    archive.bytes(value.data(), value.size());
  } else if constexpr (requires { value.resize(0); }) {
    // Growing an item at a time keeps a false length from taking memory.
    const size_t count = archive.length(value.size());
    for (size_t at = 0; at < count && archive.good; ++at) {
      transfer(archive, at < value.size() ? value[at] : value.emplace_back());
    }
  } else {
    for (auto& item : value) transfer(archive, item);
  }
}

struct Writer {
  std::string text;
  bool good = true;

  void bytes(const void* data, size_t count) { text.append(static_cast<const char*>(data), count); }
  size_t length(uint64_t count) {
    bytes(&count, sizeof count);
    return count;
  }
};

struct Reader {
  std::string_view rest;
  bool good = true;

  void bytes(void* data, size_t count) {
    good = good && count <= rest.size();
    if (!good || count == 0) return;
    std::memcpy(data, rest.data(), count);
    rest.remove_prefix(count);
  }
  size_t length(uint64_t count) {
    bytes(&count, sizeof count);
    good = good && count <= rest.size();
    return good ? count : 0;
  }
};

}  // namespace fusescope::archive
