// Blocks and threads as the user reads and writes them.
#pragma once
#include <array>
#include <span>
#include <string>
#include <string_view>

#include "kernel/program.h"

namespace fusescope {

/// The extents of a launch, by `index_of(Parallel)`.
struct LaunchShape {
  std::array<int64_t, 6> extents = {1, 1, 1, 1, 1, 1};

  static LaunchShape of(const ir::Kernel& kernel, const SizeValues& sizes);
  [[nodiscard]] std::span<const int64_t> grid() const { return std::span(extents).first(3); }
  [[nodiscard]] std::span<const int64_t> block() const { return std::span(extents).last(3); }
  [[nodiscard]] int64_t blocks() const { return extents[0] * extents[1] * extents[2]; }
  [[nodiscard]] int64_t threads() const { return extents[3] * extents[4] * extents[5]; }
};

/// `7`, or `(3, 1)` where the launch has more dimensions. x runs fastest in `linear`.
std::string position_text(int64_t linear, std::span<const int64_t> extents);
/// Reads a linear number, or `x,y` or `x,y,z` with or without parentheses. `what` is "block" or "thread".
Result<int64_t> parse_position(std::string_view text, std::span<const int64_t> extents,
                               std::string_view what);

}  // namespace fusescope
