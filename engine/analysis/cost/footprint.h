// How much memory an access touches within a request, a loop, a block or a wave of blocks.
#pragma once
#include "analysis/access/access.h"

namespace fusescope::estimate {

/// `count` places that lie `bytes` apart.
struct Stride {
  double bytes = 0;
  double count = 1;
};
using Strides = std::vector<Stride>;

/// An access, taken to be a regular pattern in which every thread takes part.
class AccessPattern {
 public:
  explicit AccessPattern(const MemoryAccess& access) : access_(access) {}

  [[nodiscard]] double first_byte() const;
  /// Of a block's first `count` threads.
  [[nodiscard]] Strides of_threads(int64_t count) const;
  /// Of a coordinate's first `count` values, each of which stands for all its copies.
  [[nodiscard]] Strides of_coordinate(size_t coordinate, int64_t count) const;
  /// Of the copies that unrolling makes.
  [[nodiscard]] Strides of_copies() const;
  /// The aligned pieces of `grain` bytes that all combinations of the strides touch.
  [[nodiscard]] double pieces(Strides strides, double grain) const;

 private:
  const MemoryAccess& access_;
};

}  // namespace fusescope::estimate
