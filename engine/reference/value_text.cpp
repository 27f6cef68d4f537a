#include "reference/value_text.h"

#include <array>
#include <charconv>

#include "base/text.h"
#include "reference/bounds.h"

namespace fusescope {

std::string element_text(const Bounds& x, DType type) {
  if (type == DType::Bool) return x.integer != 0 ? "true" : "false";
  if (is_integer(type)) return cat(x.integer);
  const auto real = [type](double part) {
    if (part != 0 && part == std::trunc(part) && std::abs(part) < 1e9) return cat(as_integer(part));
    std::array<char, 32> text;
    const char* end = real_type(type) == DType::F64
                          ? std::to_chars(text.begin(), text.end(), part).ptr
                          : std::to_chars(text.begin(), text.end(), static_cast<float>(part)).ptr;
    return std::isnan(part) ? "nan" : std::string(text.cbegin(), end);
  };
  return is_complex(type) ? cat("(", real(x.value), ", ", real(x.imag), ")") : real(x.value);
}

std::string element_text(const HostTensor& tensor, int64_t offset) {
  return element_text(reference::of_element(tensor, offset), tensor.dtype);
}

std::string rounded_text(double value, int digits) {
  if (std::isnan(value)) return "nan";
  std::array<char, 32> text;
  return {text.begin(),
          std::to_chars(text.begin(), text.end(), value, std::chars_format::general, digits).ptr};
}

}  // namespace fusescope
