#pragma once
#include "lower/lowering.h"

namespace fusescope::lowering {

/// Makes the buffers of the caller's tensors. An output that overwrites an input gets that input's buffer
/// only where no thread can still need the old values; otherwise `finish_outputs` copies it there.
void add_arguments(Lowering& lowering);

}  // namespace fusescope::lowering
