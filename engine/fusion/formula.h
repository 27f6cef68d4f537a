// The right side of an op's line, written as in PyTorch: `softmax(q @ k.T * 0.125, dim=-1) @ v`. Private to
// this layer.
#pragma once
#include "fusion/fusion.h"
#include "fusion/line.h"

namespace fusescope {

/// Whether the line is more than one op of the table on names and numbers.
bool needs_expanding(const Fusion& fusion, const Line& line);

/// Declares all of the formula's ops but the last, whose line it returns. Those of `y` are called `y.matmul`,
/// `y.mul` and so on. Throws a Failure, and may then have declared some.
Line expand_formula(Fusion& fusion, const Line& line);

/// The functions that a formula may call beside the ops of the table.
std::vector<std::string> formula_functions();

}  // namespace fusescope
