// The kernel IR's statements for tensor cores and TMA. Each is one PTX instruction, or little more.
//
// An intrinsic is a type with `traits` and `operands`. The walkers, the verifier, the printers, the
// dependences, the access counts and the estimate go by those two. So a new one needs its type here, its
// words in intrinsic.cpp, its PTX in codegen/intrinsics.cpp and its handler in sim/intrinsics.cpp.
#pragma once
#include <array>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "kernel/operands.h"
#include "kernel/tiles.h"
#include "target/fragments.h"

namespace fusescope::ir {

struct Kernel;
struct Program;

/// Work that goes on after its statement, in the background.
enum class Queue : uint8_t { None, Wgmmas, TmaLoads, TmaStores };

enum class Effect : uint8_t {
  None,        ///< Nothing that the program could observe.
  MovesData,   ///< At once, or in its queue.
  Commits,     ///< Closes a group of its queue.
  Waits,       ///< For the groups of its queue.
  Fences,      ///< Orders the thread's own accesses before those of its queue; with none, of all queues.
  TakesTurns,  ///< Holds a warpgroup back, or lets one go on. It orders no access.
  // The uses of an mbarrier.
  SetsUp,
  ExpectsBytes,
  Releases,
  WaitsFull,
  WaitsEmpty,
};

struct IntrinsicTraits {
  std::string_view name;  ///< As both printers spell it.
  Effect effect = Effect::MovesData;
  Queue queue = Queue::None;
  bool needs_whole_warp = false;  ///< All 32 lanes must run it together.
  bool is_producers = false;      ///< Where some warps only load, it is theirs.

  /// It only waits or orders, so that a kernel can be tried without it.
  [[nodiscard]] constexpr bool is_guard() const {
    return effect == Effect::Waits || effect == Effect::Fences || effect == Effect::WaitsFull ||
           effect == Effect::WaitsEmpty;
  }
};

/// What an intrinsic's `operands` has listed, each kind in the order of the CUDA call.
struct Operands {
  std::vector<PlaceOperand> places;  ///< `list.place`
  std::vector<Expr> values;          ///< `list.value`, and `list.number` for a plain number.
  std::vector<int> constants;        ///< `list.constant`: known when compiling, so template arguments.
  int pending = 0;                   ///< `list.pending`: the constant that says how many groups may run on.
  std::optional<MatrixShape> shape;  ///< `list.shape`: it multiplies matrices.
  std::optional<int> map;            ///< `list.map`: a position in `Kernel::maps`.

  [[nodiscard]] const PlaceOperand* find(PlaceUse use) const;
  /// The one place that it moves data to, if any.
  [[nodiscard]] const PlaceOperand* target() const;
};

/// ldmatrix: `matrices` of 8 rows of 16 bytes, whose rows lanes 8i … 8i + 7 point at. A lane gets 4 bytes of
/// each: those of row `lane / 4`, or if `transposed`, of that column of 2-byte elements.
struct LoadMatrices {
  Element fragment;
  Element row;
  int matrices = 1;
  bool transposed = false;

  static constexpr IntrinsicTraits traits{.name = "load_matrices", .needs_whole_warp = true};
  void operands(this auto& self, auto& list) {
    list.place(self.fragment, PlaceUse::Write, Reach::bytes(4 * self.matrices));
    list.place(self.row, PlaceUse::Read, Reach::bytes(matrix_row_bytes, 8 * self.matrices));
  }
};

/// mma.sync, on fragments in registers. target/fragments.h has their layouts over the lanes.
struct Mma {
  Element accumulators;
  Element a;
  Element b;
  MatrixShape shape;

  static constexpr IntrinsicTraits traits{.name = "mma", .needs_whole_warp = true};
  void operands(this auto& self, auto& list) {
    list.shape(self.shape);
    list.place(self.accumulators, PlaceUse::Update, Reach::elements(accumulators_of(self.shape)));
    list.place(self.a, PlaceUse::Read, Reach::elements(self.shape.m * self.shape.k / warp_size));
    list.place(self.b, PlaceUse::Read, Reach::elements(self.shape.n * self.shape.k / warp_size));
  }
};

/// By four warps. It uses its accumulators and operands until the WgmmaWait that covers it; meanwhile only
/// another Wgmma may access the accumulators.
struct Wgmma {
  struct Operand {
    Element first;  ///< Before the swizzle.
    SharedMatrix layout;

    /// Only A can be: each warp then has 16 rows, as for mma.sync.
    [[nodiscard]] bool is_in_registers() const { return layout.row_bytes == 0; }
  };
  Element accumulators;
  std::array<Operand, 2> inputs;  ///< A and B.
  MatrixShape shape;

  static constexpr IntrinsicTraits traits{.name = "wgmma", .queue = Queue::Wgmmas, .needs_whole_warp = true};
  void operands(this auto& self, auto& list) {
    list.shape(self.shape);
    list.place(self.accumulators, PlaceUse::Update, Reach::elements(accumulators_of(self.shape)));
    for (auto& input : self.inputs) {
      list.place(input.first, PlaceUse::Read,
                 input.is_in_registers()
                     ? Reach::elements(self.shape.m * self.shape.k / threads_of(self.shape))
                     : Reach{Reach::Unit::Matrix});
    }
  }
};

/// Must come between any other use of `count` accumulators, or of an operand's registers, and a Wgmma.
struct WgmmaFence {
  Element accumulators;
  int count = 0;
  Element fragments;
  int fragment_count = 0;

  static constexpr IntrinsicTraits traits{
      .name = "wgmma_fence", .effect = Effect::Fences, .queue = Queue::Wgmmas, .needs_whole_warp = true};
  void operands(this auto& self, auto& list) {
    list.constant(self.count);
    list.place(self.accumulators, PlaceUse::Pin, Reach::elements(self.count));
    if (self.fragment_count == 0) return;
    list.constant(self.fragment_count);
    list.place(self.fragments, PlaceUse::Pin, Reach::elements(self.fragment_count));
  }
};

struct WgmmaCommit {
  static constexpr IntrinsicTraits traits{
      .name = "wgmma_commit", .effect = Effect::Commits, .queue = Queue::Wgmmas, .needs_whole_warp = true};
  static void operands(auto& /*list*/) {}
};

/// Until at most `pending` of the newest groups are unfinished.
struct WgmmaWait {
  Element accumulators;
  int count = 0;
  int pending = 0;

  static constexpr IntrinsicTraits traits{
      .name = "wgmma_wait", .effect = Effect::Waits, .queue = Queue::Wgmmas, .needs_whole_warp = true};
  void operands(this auto& self, auto& list) {
    list.pending(self.pending);
    list.constant(self.count);
    list.place(self.accumulators, PlaceUse::Pin, Reach::elements(self.count));
  }
};

/// A box of a tensor map, and where it lies in shared memory.
struct TmaBox {
  Element tile;
  Element tensor;  ///< The start of the map's buffer.
  int map = 0;
  std::vector<Expr> coordinates;  ///< Of its corner, for each of the map's axes.
};

/// Fills the tile, with zeros for what lies outside the tensor. Its bytes count towards the mbarrier's phase.
struct TmaLoad {
  TmaBox box;
  Element mbarrier;
  std::optional<Expr>
      multicast;  ///< A mask of the cluster's blocks, each of which gets the box and the count.

  static constexpr IntrinsicTraits traits{.name = "tma_load", .queue = Queue::TmaLoads, .is_producers = true};
  void operands(this auto& self, auto& list) {
    const bool in_cluster = self.multicast.has_value();
    list.map(self.box.map);
    list.place(self.box.tile, PlaceUse::Write, {.unit = Reach::Unit::Box, .in_cluster = in_cluster});
    list.place(self.box.tensor, PlaceUse::Read, {Reach::Unit::Mapped});
    list.place(self.mbarrier, PlaceUse::Mbarrier, {.in_cluster = in_cluster});
    for (auto& coordinate : self.box.coordinates) list.value(coordinate);
    if (self.multicast) list.value(*self.multicast);
  }
};

/// Leaves out what lies outside the tensor. It reads the tile until a StoreWait.
struct TmaStore {
  TmaBox box;

  static constexpr IntrinsicTraits traits{.name = "tma_store", .queue = Queue::TmaStores};
  void operands(this auto& self, auto& list) {
    list.map(self.box.map);
    list.place(self.box.tensor, PlaceUse::Write, {Reach::Unit::Mapped});
    list.place(self.box.tile, PlaceUse::Read, {Reach::Unit::Box});
    for (auto& coordinate : self.box.coordinates) list.value(coordinate);
  }
};

struct StoreCommit {
  static constexpr IntrinsicTraits traits{
      .name = "store_commit", .effect = Effect::Commits, .queue = Queue::TmaStores};
  static void operands(auto& /*list*/) {}
};

/// Until all this thread's committed boxes have been read.
struct StoreWait {
  static constexpr IntrinsicTraits traits{
      .name = "store_wait", .effect = Effect::Waits, .queue = Queue::TmaStores};
  static void operands(auto& /*list*/) {}
};

/// A thread's writes to shared memory need this, and then a barrier, before a Wgmma or a TmaStore.
struct ProxyFence {
  static constexpr IntrinsicTraits traits{.name = "proxy_fence", .effect = Effect::Fences};
  static void operands(auto& /*list*/) {}
};

/// Each of its phases ends with so many `arrivals`, once all the bytes that they expect have come.
struct InitMbarrier {
  Element mbarrier;
  int arrivals = 1;

  static constexpr IntrinsicTraits traits{.name = "init_mbarrier", .effect = Effect::SetsUp};
  void operands(this auto& self, auto& list) {
    list.place(self.mbarrier, PlaceUse::Mbarrier, {});
    list.number(self.arrivals);
  }
};

/// Arrives, and expects so many bytes.
struct ExpectBytes {
  Element mbarrier;
  int bytes = 0;

  static constexpr IntrinsicTraits traits{
      .name = "expect_bytes", .effect = Effect::ExpectsBytes, .is_producers = true};
  void operands(this auto& self, auto& list) {
    list.place(self.mbarrier, PlaceUse::Mbarrier, {});
    list.number(self.bytes);
  }
};

/// The warp arrives once: in its own block, or in each of the cluster's `blocks`.
struct Release {
  Element mbarrier;
  int blocks = 1;

  static constexpr IntrinsicTraits traits{
      .name = "release_stage", .effect = Effect::Releases, .needs_whole_warp = true};
  void operands(this auto& self, auto& list) {
    list.place(self.mbarrier, PlaceUse::Mbarrier, {.in_cluster = self.blocks > 1});
  }
};

/// Until the last phase with this parity has ended, which orders all that came before its arrivals. The phase
/// before the first counts as ended.
struct WaitFull {
  Element mbarrier;
  Expr parity;

  static constexpr IntrinsicTraits traits{.name = "wait_full", .effect = Effect::WaitsFull};
  void operands(this auto& self, auto& list) {
    list.place(self.mbarrier, PlaceUse::Mbarrier, {});
    list.value(self.parity);
  }
};

/// The same instruction, before a stage is filled again.
struct WaitEmpty {
  Element mbarrier;
  Expr parity;

  static constexpr IntrinsicTraits traits{
      .name = "wait_empty", .effect = Effect::WaitsEmpty, .is_producers = true};
  void operands(this auto& self, auto& list) {
    list.place(self.mbarrier, PlaceUse::Mbarrier, {});
    list.value(self.parity);
  }
};

/// A warpgroup waits until the one before it, among `groups`, has passed on a turn that it has yet to take.
struct WaitTurn {
  Expr group;
  int groups = 2;

  static constexpr IntrinsicTraits traits{
      .name = "wait_turn", .effect = Effect::TakesTurns, .needs_whole_warp = true};
  void operands(this auto& self, auto& list) { list.value(self.group); }
};

struct PassTurn {
  Expr next_group;

  static constexpr IntrinsicTraits traits{
      .name = "pass_turn", .effect = Effect::TakesTurns, .needs_whole_warp = true};
  void operands(this auto& self, auto& list) { list.value(self.next_group); }
};

/// Four warps give back registers, down to so many a thread.
struct LowerRegisters {
  int registers = 0;

  static constexpr IntrinsicTraits traits{.name = "lower_registers", .effect = Effect::None};
  void operands(this auto& self, auto& list) { list.constant(self.registers); }
};

/// Four warps wait to get so many registers a thread.
struct RaiseRegisters {
  int registers = 0;

  static constexpr IntrinsicTraits traits{.name = "raise_registers", .effect = Effect::None};
  void operands(this auto& self, auto& list) { list.constant(self.registers); }
};

using Intrinsic =
    std::variant<LoadMatrices, Mma, Wgmma, WgmmaFence, WgmmaCommit, WgmmaWait, TmaLoad, TmaStore, StoreCommit,
                 StoreWait, ProxyFence, InitMbarrier, ExpectBytes, Release, WaitFull, WaitEmpty, WaitTurn,
                 PassTurn, LowerRegisters, RaiseRegisters>;

const IntrinsicTraits& traits_of(const Intrinsic& intrinsic);
Operands operands_of(const Intrinsic& intrinsic);

/// How many elements one thread takes at one of the `operands`' places; 0 where they are not consecutive.
int consecutive_elements(const Operands& operands, const PlaceOperand& place, const Program& program,
                         const Kernel& kernel);

/// What a line does, for someone who reads the kernel.
struct IntrinsicWords {
  std::string title;
  std::string sentence;
};
IntrinsicWords words_for(const Intrinsic& intrinsic, const Program& program);

}  // namespace fusescope::ir
