#pragma once
#include "base/ids.h"

namespace fusescope {

/// An op of the fusion whose numerics a step has changed. With its kind, this decides the tolerance.
struct InexactOp {
  OpId op;
  bool by_exp = false;  ///< A tanh made from the approximate exponential.

  bool operator==(const InexactOp&) const = default;
};

}  // namespace fusescope
