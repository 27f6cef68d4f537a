// Element types.
#pragma once
#include <array>
#include <cstdint>
#include <optional>
#include <string_view>
#include <variant>

namespace fusescope {

enum class DType : uint8_t { Bool, I8, U8, I32, I64, F8E4M3, F8E5M2, F16, BF16, F32, F64, C64, C128 };

inline constexpr std::array<std::string_view, 13> dtype_names = {
    "bool", "i8", "u8", "i32", "i64", "f8e4m3", "f8e5m2", "f16", "bf16", "f32", "f64", "c64", "c128"};

constexpr std::string_view name_of(DType type) { return dtype_names[static_cast<size_t>(type)]; }
std::optional<DType> parse_dtype(std::string_view name);

constexpr int size_of(DType type) {
  constexpr std::array<int, 13> bytes = {1, 1, 1, 4, 8, 1, 1, 2, 2, 4, 8, 8, 16};
  return bytes[static_cast<size_t>(type)];
}

/// Bool is not an integer type here.
constexpr bool is_integer(DType type) { return type >= DType::I8 && type <= DType::I64; }
/// Real floating point, of any width.
constexpr bool is_float(DType type) { return type >= DType::F8E4M3 && type <= DType::F64; }
constexpr bool is_complex(DType type) { return type >= DType::C64; }
/// The floats that are only stored: arithmetic on them is done in f32.
constexpr bool is_narrow_float(DType type) { return type >= DType::F8E4M3 && type <= DType::BF16; }
constexpr DType arithmetic_type(DType type) { return is_narrow_float(type) ? DType::F32 : type; }
/// The type of a complex number's parts; other types stay.
constexpr DType real_type(DType type) {
  if (!is_complex(type)) return type;
  return type == DType::C64 ? DType::F32 : DType::F64;
}

/// A number as the user wrote it, before it takes an element type.
using Number = std::variant<bool, int64_t, double>;
double as_double(const Number& number);
/// Truncates towards zero and saturates; NaN gives 0.
int64_t as_integer(const Number& number);

}  // namespace fusescope
