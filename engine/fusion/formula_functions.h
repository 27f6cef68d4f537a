// PyTorch's functions that are no op of the table. Private to this layer.
#pragma once
#include <functional>
#include <map>

#include "fusion/formula_values.h"

namespace fusescope::formula {

using Variables = std::map<std::string, Value, std::less<>>;
/// Reads a formula in which these names have values.
using Evaluate = std::function<Value(std::string_view formula, const Variables&)>;

/// Any function that a formula may call, ops included. None if there is no such function.
std::optional<Value> call_function(Builder& builder, std::string_view name, Arguments arguments,
                                   const Evaluate& evaluate);

/// Without the ops.
std::vector<std::string> function_names();

}  // namespace fusescope::formula
