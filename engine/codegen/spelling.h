// Names, comments, types and constants in CUDA C++.
#pragma once
#include <string>
#include <string_view>

#include "base/dtype.h"
#include "kernel/listing_writer.h"

namespace fusescope::cuda {

/// A name close to `text` that is no keyword, macro, or name that generated code relies on.
std::string identifier(std::string_view text);
/// `// text`, which no text can extend past its line.
std::string comment(std::string_view text);

std::string_view type_name(DType type);
/// The plain C type in which a kernel takes a run-time scalar.
constexpr DType passed_type(DType scalar) { return real_type(arithmetic_type(scalar)); }

/// `number` converted to `type` as Cast would.
Code literal(const Number& number, DType type);

}  // namespace fusescope::cuda
