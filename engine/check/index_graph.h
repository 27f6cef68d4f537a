// The indices and conditions of kernels at some sizes, as one graph over the block, thread and loop indices.
// With a range for each of those it gives a range for everything else, so nothing has to run.
//
// With `i = 128 * blockIdx.x + threadIdx.x`, the test `i < 1000` surely holds for blocks 0 to 6, and may go
// either way in block 7.
#pragma once
#include <span>
#include <vector>

#include "check/value_range.h"
#include "kernel/program.h"

namespace fusescope {

/// It has the same nodes, events, repeats and accesses, in the same order, whatever the sizes.
struct IndexGraph {
  using NodeId = Id<struct IndexNodeTag>;
  // clang-format off
  enum class Kind : uint8_t {
    Constant, Variable, Unknown, Sum, Product, Div, Mod, Min, Max, Xor, Pow2, Rounded, Select, Hull,
    NonNegative, Not, And, Or,
  };
  // clang-format on
  struct Node {
    Kind kind = Kind::Unknown;
    std::array<NodeId, 3> in = {};  ///< Earlier nodes.
    double number = 0;  ///< A constant's value, a variable's position, or what a sum takes of `in[1]`.
  };

  /// A test that goes one way, or a minimum or maximum that takes one side.
  struct Event {
    NodeId happens;
    const ir::Kernel* kernel = nullptr;
    Expr subject;  ///< 0 for one in the fusion's own arithmetic.
    bool holds = false;
  };
  /// Something that goes round, once for each value of `round`.
  struct Repeat {
    enum class Of : uint8_t { Grid, Loop, Remainder };
    Of of = Of::Loop;
    NodeId reached;
    NodeId round;
    const ir::Kernel* kernel = nullptr;
    Expr subject;
  };
  /// Of global memory.
  struct Access {
    ir::BufferId buffer;
    bool writes = false;
    NodeId reached;
    NodeId element;
    bool is_atomic = false;        ///< It is then listed as a read too.
    bool follows_arrival = false;  ///< Only the last block of a grid reduction makes it.
  };
  /// Where blocks meet for a grid reduction.
  struct Arrival {
    NodeId counter;  ///< Its element.
    NodeId blocks;
  };

  IndexGraph(const ir::Program& program, std::span<const ir::Kernel> kernels, const SizeValues& sizes);

  /// The range of a node other than a variable, from those of the earlier ones.
  [[nodiscard]] static ValueRange range_of(const Node& node, const Table<NodeId, ValueRange>& earlier);

  Table<NodeId, Node> nodes;
  Table<NodeId, ValueRange> ranges;   ///< Over the whole launch.
  std::vector<ValueRange> variables;  ///< Likewise. Each kernel's begin with its six launch indices.
  std::vector<Event> events;
  std::vector<Repeat> repeats;
  std::vector<Access> accesses;
  std::vector<Arrival> arrivals;
};

}  // namespace fusescope
