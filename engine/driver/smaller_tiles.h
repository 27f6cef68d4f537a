// A kernel that needs more than the card has is mended where its size was chosen.
#pragma once
#include "lower/lower.h"

namespace fusescope {

/// If a problem is one of size, tries halving each tile of its kernel, and puts those that leave no
/// problem first among its fixes: as `set_knob`, or else as `edit_step`.
void add_smaller_tiles(std::vector<Diagnostic>& problems, const Schedule& schedule, const Lowered& lowered,
                       const Target& target, LoweringCache* cache);

}  // namespace fusescope
