// Fusions for tests, written in the text form.
#pragma once
#include <stdexcept>
#include <string_view>

#include "fusion/text.h"

namespace fusescope {

/// The value, or an exception whose text GoogleTest shows.
template <class T>
T value_of(Result<T> result) {
  if (!result) throw std::runtime_error(to_string(result.error()));
  return std::move(*result);
}

inline Fusion fusion_of(std::string_view text) { return value_of(parse_fusion_text(text)); }

}  // namespace fusescope
