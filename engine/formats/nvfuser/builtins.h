// Python's operators and built-in functions, and PyTorch's ways of making a tensor, on known values.
// All throw a ScriptError for what they cannot work out.
#pragma once
#include "formats/nvfuser/values.h"

namespace fusescope::nvfuser {

inline constexpr int64_t longest_list = 100000;

Value number_literal(std::string_view text);
Value unary_operator(std::string_view sign, const Value& operand);
/// Not for `and` and `or`.
Value binary_operator(std::string_view sign, const Value& left, const Value& right);
bool same_value(const Value& a, const Value& b, int depth = 0);

/// The places that `start:stop:step` takes of `count`.
struct SlicePlaces {
  int64_t first = 0;
  int64_t count = 0;
  int64_t step = 1;
};
SlicePlaces slice_places(std::span<const Value> bounds, int64_t count);

/// Nothing if there is no such function.
std::optional<Value> call_builtin(const Call& call);
Value call_list_method(std::vector<Value>& items, const Call& call);

std::optional<Value> call_torch(const Call& call);
/// Nothing for the name of a method.
std::optional<Value> torch_attribute(const TorchTensor& tensor, std::string_view name);
Value call_torch_method(const TorchTensor& tensor, const Call& call);
/// Each place is an integer, None, or the list of a slice's three bounds.
Value torch_subscript(TorchTensor tensor, std::span<const Value> places);

}  // namespace fusescope::nvfuser
