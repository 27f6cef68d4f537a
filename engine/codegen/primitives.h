// Each primitive of the kernel IR as a CUDA expression, with exactly the meaning that primitive.h gives it.
#pragma once
#include <vector>

#include "kernel/listing_writer.h"

namespace fusescope::cuda {

Code convert(Code value, DType from, DType to);
/// `operands` spell those of `node`, an Apply.
Code apply(const ir::ValueNode& node, std::vector<Code> operands);

/// The larger or smaller of two 16-bit floats, which needs no conversion.
struct NarrowExtreme {
  std::string function;
  ir::Value a;
  ir::Value b;
};
std::optional<NarrowExtreme> as_narrow_extreme(const ir::ValueNode& node);

}  // namespace fusescope::cuda
