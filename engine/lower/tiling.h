// Which block, thread and iteration has which element of each tensor, as planning decides it.
#pragma once
#include "lower/lower.h"

namespace fusescope {

struct TileLoop {
  Expr index;  ///< A symbol.
  Expr extent;
  std::string name;
  Origin origin;
  /// The whole block goes through it, a tile at a time. The other loops run over what one thread has.
  bool is_turn = false;
};

/// One way in which a kernel deals with a tensor. Its expressions are of sizes, the hardware's indices and
/// the indices of `Tiling::loops`. Any other symbol stands for data.
struct TileAccess {
  enum class Kind : uint8_t {
    Holds,   ///< In registers or shared memory.
    Writes,  ///< To global memory.
    Reads,   ///< From global memory.
    Folds,   ///< It is computed where it is needed, and never stored.
  };
  enum class Agent : uint8_t { Lanes, Tma, TensorCores };
  Kind kind = Kind::Holds;
  Agent agent = Agent::Lanes;  ///< Unless it is the lanes, `index` says nothing of threads.
  TensorId tensor;
  TensorId by;  ///< The tensor whose loops do it.
  Memory memory = Memory::Global;
  std::vector<Expr> index;  ///< For each of the tensor's axes.
  std::vector<Expr> shape;
  Expr guard = 1;
  Expr live = 1;  ///< Elsewhere `skip` leaves the iteration out.
  Expr offset;    ///< If it is held: in elements, within a thread's array or one stage of a block's.
};

struct Tiling {
  std::array<Expr, 6> launch = {1, 1, 1, 1, 1, 1};  ///< Without the warps that only load.
  std::array<int, 3> cluster = {1, 1, 1};
  std::vector<TileLoop> loops;  ///< Those that are not launched. Outer ones come before those inside them.
  std::vector<TileAccess> accesses;
};

/// Of the kernel that computes `tensor`. It plans that kernel again, and writes no code.
Result<Tiling> tiling_of(const Schedule& schedule, const Target& target, TensorId tensor);

}  // namespace fusescope
