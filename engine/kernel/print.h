#pragma once
#include "kernel/program.h"
#include "kernel/source_map.h"

namespace fusescope {

/// The program as indented pseudo-code, at any stage of lowering. It need not pass `verify`.
Listing print_loops(const ir::Program& program);

}  // namespace fusescope
