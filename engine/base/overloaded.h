#pragma once

namespace fusescope {

/// One visitor made of several lambdas, for std::visit.
template <class... Cases>
struct Overloaded : Cases... {
  using Cases::operator()...;
};

}  // namespace fusescope
