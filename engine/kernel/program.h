// The kernel IR. The CUDA printer prints it and the simulator runs it, so its meaning is written here.
#pragma once
#include <array>
#include <string>
#include <variant>
#include <vector>

#include "base/cache_hint.h"
#include "base/diagnostic.h"
#include "base/inexact_op.h"
#include "kernel/intrinsic.h"
#include "kernel/predicate.h"

namespace fusescope::ir {

using FunctionId = Id<struct FunctionTag>;

enum class Role : uint8_t {
  Input,
  Output,
  InOut,      ///< An input (`tensor`) that an output (`overwritten_by`) replaces.
  Temporary,  ///< Starts unwritten.
  Counter,    ///< Global i32, for Arrive and grid barriers. Zero before the first run; runs leave it usable.
  /// One global i32, zero before a run. Any thread may store k + 1 to raise `Program::reports[k]`.
  Status,
  Parameter,  ///< Of a Function: another name for the place that a Call passes.
};

constexpr bool is_input_or_output(Role role) {
  return role == Role::Input || role == Role::Output || role == Role::InOut;
}

/// A scale of who reads what another wrote, within one kernel. Barriers are placed from this.
enum class Sharing : uint8_t { Thread = 0, Block = 1, Cluster = 2, Grid = 3 };

/// What TMA does with a shared buffer, whose bytes then serve no other.
enum class TmaUse : uint8_t {
  None,
  Filled,     ///< By TmaLoad alone. Mbarriers order its accesses, and barriers need not.
  Drained,    ///< By TmaStore.
  Mbarriers,  ///< Each element is one, and only their intrinsics touch it.
};

/// A flat array. A local one of size 1 is a plain variable.
struct Buffer {
  std::string name;  ///< A suggestion, and the user's own text: printers make it legal and unique.
  DType type = DType::F32;
  Memory memory = Memory::Local;
  Role role = Role::Temporary;
  Expr size = 1;      ///< In elements, of sizes only. A constant for local buffers.
  int alignment = 0;  ///< Bytes that wide accesses and swizzles rely on; 0 for the element's own.
  TensorId tensor;    ///< The tensor that it holds, if any.
  TensorId overwritten_by;
  /// A buffer in the same memory, at least as large and no longer needed, whose bytes this one takes.
  /// That buffer reuses no other. Local buffers have the same type, and it is still in scope.
  BufferId reuses;
  Sharing sharing = Sharing::Thread;
  Origin origin;
  /// For messages: the extents of a row-major array that it holds, padding included. May be empty.
  std::vector<Expr> shape;
  TmaUse tma_use = TmaUse::None;
  int stages = 1;  ///< Of a pipeline: so many copies lie in a row.
};

struct Statement;
using Block = std::vector<Statement>;

/// What a `cache_hint` step asks of the wide accesses to a global buffer.
struct AccessHint {
  BufferId buffer;
  CacheHint hint = CacheHint::Normal;
  Origin origin;
};

/// Runs `body` with `index` = 0 … extent - 1. Every thread has the same extent. In a finished program
/// `type` is Serial or Unroll. Earlier, a loop may have any type; a launched one has a Hardware symbol
/// as its index and runs its body once, with no test against the extent.
struct For {
  Expr index;
  Expr extent;
  Parallel type = Parallel::Serial;
  Block body;
  std::vector<AccessHint> hints;  ///< Of a vector loop. A later one overrides an earlier.
  std::string axis_name;  ///< What a step called a block or thread loop, whose index has the hardware's name.
};

struct If {
  Predicate predicate;
  Block then;
  Block otherwise;

  [[nodiscard]] const Expr& condition() const { return predicate.condition(); }
};

/// Runs `body`, which is a part of what fills `buffer` and shares no variable with the rest of the kernel.
/// The pipeliners find by it what they must move ahead, and leave none in a finished program.
struct Produce {
  BufferId buffer;
  Block body;
};

/// Brings a local or shared temporary into scope until the block ends, with nothing written.
/// Global buffers are always in scope; an Allocate of one marks where its contents stop being needed.
struct Allocate {
  BufferId buffer;
};

/// A write to global memory that does not race with others of its kind, in whatever order they come. It
/// orders no other access. Except for Store, elements have 4 bytes or more.
enum class Atomic : uint8_t {
  No,
  Store,  ///< Any one of the values stays. Unless they are i32 or i64, they must all be equal.
  Add,    ///< In f32 and c64, a subnormal operand or sum counts as 0.
  Max,    ///< NaN if either is, and 0 is above -0. Not of complex numbers.
  Min,
};
inline constexpr EnumTable<Atomic> atomic_names = {{{Atomic::No, ""},
                                                    {Atomic::Store, "atomic_store"},
                                                    {Atomic::Add, "atomic_add"},
                                                    {Atomic::Max, "atomic_max"},
                                                    {Atomic::Min, "atomic_min"}}};
constexpr PlaceUse use_of(Atomic atomic) {
  return atomic == Atomic::No || atomic == Atomic::Store ? PlaceUse::Write : PlaceUse::Update;
}
constexpr bool can_be_wide(Atomic atomic, DType type) {
  return use_of(atomic) == PlaceUse::Write || (atomic == Atomic::Add && type == DType::F32);
}

struct Store {
  Element target;
  Value value;  ///< Of the buffer's type.
  Atomic atomic = Atomic::No;
};

/// Defines an Index symbol until the block ends, from an integer value.
struct Let {
  Expr symbol;
  Value value;
};

/// One access of `count` consecutive elements of one type: 2, 4, 8 or 16 bytes, both ends aligned to that.
/// An `async` copy (cp.async: global to shared, 4 bytes or more) lands at the AsyncWait that covers it.
struct Copy {
  Element target;
  Element source;
  int count = 1;
  bool async = false;
  CacheHint hint = CacheHint::Normal;  ///< For the end that is in global memory.
  /// If given, `source` is in the shared memory of the block with this rank in the cluster, x fastest. That
  /// block must not end before the next cluster barrier. One element of any size can be copied so.
  std::optional<Expr> from_block;
  Atomic atomic = Atomic::No;  ///< For each element, from registers: Store, or Add of f32.
};

/// Closes a group of this thread's async copies. A group may be empty.
struct AsyncCommit {};

/// Waits until at most `pending` of this thread's newest groups are unfinished.
struct AsyncWait {
  int pending = 0;
};

/// Every thread of the block, cluster or grid must reach it. It orders their memory accesses.
struct Barrier {
  Sharing scope = Sharing::Block;
  std::vector<BufferId> orders;  ///< The buffers that it is there for.
  BufferId counter;              ///< For a grid barrier: one element, the same for the whole kernel.
  int threads = 0;  ///< If not 0, it is only for so many of the block's first threads, in whole warps.
  bool is_per_group = false;  ///< Then each further group of so many has a barrier of its own.
};

/// Reached by every thread of a block; it is also a block barrier. Counts the block in at `counter`, and
/// defines the Index symbol `is_last`: 1 in the last of the `blocks` to arrive there, else 0. That block
/// sees what the others wrote before they arrived. Nobody waits for another block.
struct Arrive {
  Element counter;
  Expr blocks;
  Expr is_last;
};

/// Runs a function's body with each parameter standing for the array that starts at its argument.
struct Call {
  FunctionId function;
  std::vector<Element> arguments;
};

/// Defines the Index symbol as a 0 that the CUDA compiler cannot see through. With `refresh`, hides it
/// anew. A defining one is the kernel's first statement.
struct MagicZero {
  Expr symbol;
  bool refresh = false;
};

struct Statement {
  std::variant<For, If, Produce, Allocate, Store, Let, Copy, AsyncCommit, AsyncWait, Barrier, Arrive, Call,
               MagicZero, Intrinsic>
      node;
  Origin origin;

  /// Null unless it is a `Node`, which may also be one of the intrinsics.
  template <class Node>
  [[nodiscard]] auto* as(this auto& self) {
    if constexpr (requires { Node::traits; }) {
      return std::get_if<Node>(std::get_if<Intrinsic>(&self.node));
    } else {
      return std::get_if<Node>(&self.node);
    }
  }
};

inline Atomic atomic_of(const Statement& statement) {
  if (const auto* store = statement.as<Store>()) return store->atomic;
  return statement.as<Copy>() != nullptr ? statement.as<Copy>()->atomic : Atomic::No;
}

/// A device function. Its body mentions Hardware symbols, its own indices and `sizes`, and calls nothing.
struct Function {
  std::string name;
  std::string summary;  ///< One line, printed as its comment.
  std::string key;      ///< Equal for functions with the same code, of which a program keeps one.
  std::vector<BufferId> parameters;  ///< Role::Parameter, with the memory of their arguments.
  std::vector<Expr> sizes;           ///< The Size symbols that it takes from its caller.
  Block body;
};

struct Kernel {
  std::string name;
  std::string reason;  ///< Why the kernel before it had to end; empty for the first.
  /// Grid and block sizes, indexed by `index_of(Parallel)`: expressions of sizes, at least 1.
  std::array<Expr, 6> launch = {1, 1, 1, 1, 1, 1};
  bool cooperative = false;  ///< It has a grid barrier, so all its blocks must be resident.
  BufferId barrier_counter;  ///< What its grid barriers count in.
  int resident_blocks = 0;   ///< If not 0, the compiler must leave registers for so many on a multiprocessor.
  std::array<int, 3> cluster = {1, 1, 1};  ///< Blocks along x, y and z: each is 1, or all of the grid's.
  // Its parameters, in this order.
  std::vector<BufferId> globals;
  std::vector<TensorId> scalars;
  std::vector<Expr> sizes;  ///< Size symbols, passed in the index type.
  std::vector<TensorMap> maps;
  Block body;
  /// Until it is linked: a kernel that lowering adds is launched just before or after this one, or else last.
  int serves = -1;
  bool comes_before = false;

  [[nodiscard]] int cluster_blocks() const { return cluster[0] * cluster[1] * cluster[2]; }
};

struct Scalar {
  TensorId tensor;
  std::string name;
  DType type = DType::F32;
};

/// What the code assumes of the sizes, to be checked before a launch.
struct Requirement {
  Expr condition;
  std::string reason;
  bool is_limit = false;  ///< Beyond it the code would be right, but the launch too large.
};

/// A barrier or predicate that was taken out on purpose: see what_if.h.
struct SwitchedOff {
  std::string what;    ///< `the barrier at CUDA line 27`
  Statement original;  ///< Without the blocks inside it.
  int part = 0;        ///< Which of an If's conjuncts, from 1; 0 for all.
};

/// Kernels that run one after another. It may have none, when every output is empty.
struct Program {
  std::string name;
  DType index_type = DType::I32;  ///< Of every Expr; I32 or I64.
  Table<BufferId, Buffer> buffers;
  Table<FunctionId, Function> functions;
  std::vector<Scalar> scalars;
  std::vector<Kernel> kernels;
  /// The caller's tensors: a buffer for each tensor input, then for each output that overwrites none.
  std::vector<BufferId> arguments;
  std::vector<Requirement> requirements;
  std::vector<Diagnostic> reports;  ///< What a run can raise through the Status buffer.
  /// The fusion's ops that may differ by more than the order of their roundings, and a sentence on each.
  std::vector<InexactOp> inexact_ops;
  std::vector<std::string> numerics;
  std::optional<SwitchedOff> broken;
  uint64_t symbol_count = 0;  ///< How many index symbols have been numbered for it, so that new ones differ.
  /// Until its index type is chosen: the values that indices may reach, beside the buffers' sizes.
  std::vector<Expr> large_values;

  /// The buffer whose bytes this one uses: itself, unless it reuses another.
  [[nodiscard]] BufferId owner_of(BufferId id) const { return buffers[id].reuses ? buffers[id].reuses : id; }
};

}  // namespace fusescope::ir
