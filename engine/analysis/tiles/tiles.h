// A kernel's tiling at its present sizes, as functions from blocks, turns, warps and lanes to elements.
// Nothing here grows with a tensor: see regions.h for the way forwards, and holders.h for the way back.
#pragma once
#include <span>

#include "analysis/tiles/formula.h"
#include "lower/tiling.h"

namespace fusescope::tiles {

/// A scale from the outside in.
enum class Level : uint8_t { Grid = 0, Block = 1, Turn = 2, Warp = 3, Lane = 4, Register = 5, Data = 6 };

struct Variable {
  Level level = Level::Register;  ///< The part that choosing its value picks.
  int64_t extent = 1;
  std::string name;
  Origin origin;
};

/// The first variables of every kernel: blockIdx.x, y and z, and these two.
inline constexpr int warp_variable = 3;
inline constexpr int lane_variable = 4;
inline constexpr int warps_in_warpgroup = 4;

/// A value for each variable.
using Point = std::vector<int64_t>;
using Element = std::vector<int64_t>;

struct Access {
  struct Term {
    int64_t coefficient = 1;
    Formula part;
  };
  struct Test {
    Formula holds;
    int bounded_axis = -1;  ///< If all that it says is that this axis's index is in range.
  };
  TileAccess::Kind kind = TileAccess::Kind::Holds;
  TileAccess::Agent agent = TileAccess::Agent::Lanes;
  TensorId tensor;
  TensorId by;
  Memory memory = Memory::Global;
  Element shape;
  std::vector<Formula> index;
  std::vector<std::vector<Term>> terms;  ///< They add up to `index`.
  std::vector<Test> tests;
  Formula live;
  Formula offset;
  bool follows_data = false;  ///< Data choose some of its indices, so it may touch fewer elements.

  /// Whether its index or its tests mention the variable.
  [[nodiscard]] bool depends_on(int variable) const;
  [[nodiscard]] bool is_by_lanes() const { return agent == TileAccess::Agent::Lanes; }
};

struct Tiles {
  int kernel = 0;
  std::vector<Variable> variables;
  std::vector<Access> accesses;
  std::array<int, 3> cluster = {1, 1, 1};
  int64_t threads = 1;  ///< Of a block, without those that only load.
  bool has_warpgroups = false;

  /// The variables of this level and those outside it are as at the point, and the others are free.
  [[nodiscard]] Box box_of(Level level, const Point& point) const;
  [[nodiscard]] int64_t blocks() const;
  /// In the order of the launch, x fastest.
  [[nodiscard]] int64_t block_number(const Point& point) const;
  /// `7`, `(3, 1)`
  [[nodiscard]] std::string block_text(const Point& point) const;
  /// Those that best show where the tensor is: that hold it, or else write, read or fold it.
  [[nodiscard]] std::vector<const Access*> accesses_of(TensorId tensor) const;
  [[nodiscard]] std::vector<const Access*> accesses_of(TensorId tensor, TileAccess::Kind kind) const;
};

/// Fails with a Note for a kernel that has no tensor of its own.
Result<Tiles> tiles_of(const Schedule& schedule, const Lowered& lowered, const Target& target, int kernel);

/// The tensor that says most about the kernel: its first matmul, or else the largest that lanes write.
TensorId main_tensor(const Tiles& tiles, const Schedule& schedule);

}  // namespace fusescope::tiles
