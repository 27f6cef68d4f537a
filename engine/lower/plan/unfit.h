#pragma once
#include "base/diagnostic.h"

namespace fusescope::lowering {

/// Thrown while planning a stage that an instruction cannot serve. The pass makes a problem of it.
struct Unfit {
  std::string cause;
  std::vector<Fix> fixes;
};

}  // namespace fusescope::lowering
