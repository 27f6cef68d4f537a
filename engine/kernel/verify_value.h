#pragma once
#include <string>

#include "kernel/value.h"

namespace fusescope {

/// Whether value.h defines the primitive for a first operand of this type; for Select, for its arms.
bool accepts(ir::Primitive primitive, DType type);
int operand_count(ir::Primitive primitive);

/// What is wrong with the types of this one Apply node; empty if nothing is.
std::string type_fault(const ir::ValueNode& node);

}  // namespace fusescope
