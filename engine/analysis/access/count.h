// Counts an access's requests over a whole launch without visiting each.
#pragma once
#include "analysis/access/access.h"

namespace fusescope {

/// Fills in `counts` and `worst`. The counts are exact if about `budget` requests stand for all the others.
void count_requests(MemoryAccess& access, int64_t budget);

}  // namespace fusescope
