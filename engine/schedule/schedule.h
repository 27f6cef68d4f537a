// A fusion with its schedule. A value: `apply` (step.h) returns a new one and leaves the old as it was.
#pragma once
#include <memory>
#include <string>
#include <vector>

#include "base/cache_hint.h"
#include "base/inexact_op.h"
#include "fusion/fusion.h"
#include "schedule/domain.h"
#include "schedule/stage_order.h"
#include "schedule/step_value.h"
#include "target/matrix_instructions.h"

namespace fusescope {

struct Nest;

/// What a sum multiplies itself by, each time that the running maximum under its terms moves.
struct Rescale {
  TensorId by;
  std::vector<Expr> index;  ///< Of the sum's root symbols.

  bool operator==(const Rescale&) const = default;
};

/// One op within a stage. Steps add copies (`set`) and the two halves of an rfactor.
struct Part {
  enum class Phase : uint8_t {
    Whole,
    /// Reduces `op.in` and stores the raw accumulators: one tensor, or Welford's mean, m2 and count.
    Partial,
    /// Reduces such accumulators, then finishes the op.
    Final,
  };
  Op op;
  Phase phase = Phase::Whole;
  /// When not empty, the accumulators that this part reduces in place of the op's own operands.
  std::vector<TensorId> partials;
  OpId source;  ///< The fusion's op that it computes; none for a copy.
  /// Makes a `max` online: its second result is this op, the sum of exponentials against that maximum.
  OpId online_sum;
  OpForm form = OpForm::Plain;  ///< Of an elementwise op, a scatter, or an online sum's exponentials.
  /// Makes a scan or a scatter a reduction: each result has a term for every place along the axis.
  bool per_result = false;
  /// Gives a `max` two more results, which may be read inside its reduction: see running_max.h.
  bool is_running = false;
  double rate = 1;                  ///< Its sums are of exp(rate * (x - base)).
  std::optional<Rescale> rescale;   ///< Of its sum so far, or else of each of its `partials`.
  std::vector<Expr> spread_index;   ///< Of an `expand` that a step adds: what it reads, by its root symbols.
  std::vector<InexactOp> loosened;  ///< The further ops of the fusion that it gives another rounding.

  bool operator==(const Part&) const = default;
};

constexpr bool is_welford(OpKind kind) { return kind == OpKind::Welford || kind == OpKind::VarMean; }

/// The type in which a reduction accumulates.
constexpr DType accumulator_type(const Op& op) {
  if (op.kind == OpKind::Scatter) return DType::I64;
  const bool may_widen = op.kind == OpKind::Matmul || op.kind == OpKind::Linear;
  if (const DType result = op.attributes.dtype.value_or(op.promoted);
      may_widen && is_integer(op.promoted) && size_of(result) > size_of(op.promoted))
    return is_integer(result) ? result : DType::I64;
  return op.kind == OpKind::Mma && is_integer(op.promoted) ? DType::I32 : arithmetic_type(op.promoted);
}

enum class CopyVia : uint8_t { Plain, CpAsync, Ldmatrix, Tma };
inline constexpr EnumTable<CopyVia> copy_via_names = {{{CopyVia::Plain, ""},
                                                       {CopyVia::CpAsync, "cp_async"},
                                                       {CopyVia::Ldmatrix, "ldmatrix"},
                                                       {CopyVia::Tma, "tma"}}};
constexpr std::string_view name_of(CopyVia via) { return copy_via_names[via]; }

/// A matmul whose innermost loops are one matrix instruction: see tensorized.h.
struct Tensorized {
  MatrixInstruction instruction;
  int step = -1;

  bool operator==(const Tensorized&) const = default;
};

/// Where a stage is computed, as the steps asked. `Nest` has what follows from it.
struct Placement {
  bool folded = false;
  int position = 0;     ///< How many of its own loops it shares with its readers.
  int extra_loops = 0;  ///< Further loops of its readers, for which it has no axis, that it sits inside.
  bool by_hand = false;
  int step = -1;

  [[nodiscard]] bool is_inlined() const { return position > 0 || extra_loops > 0; }
  bool operator==(const Placement&) const = default;
};

/// How a stage's results are stored, as the steps asked.
struct Storage {
  Memory memory = Memory::Auto;
  std::vector<AxisId> layout;  ///< Outermost first; empty for the default.
  int64_t padding = 0;         ///< Spare elements after the last axis.
  int64_t swizzle = 0;         ///< Elements that a swizzle moves together; 0 for none.
  int64_t panel = 0;           ///< If not 0, rows are cut in pieces this long, and stored panel after panel.
  int pipeline_depth = 1;
  int step = -1;

  bool operator==(const Storage&) const = default;
};

/// The unit of scheduling: one loop nest, which computes one op, or several grouped reductions.
struct Stage {
  std::vector<Part> parts;  ///< Empty once `group` has moved them to another stage.
  Domain domain;
  Placement placement;
  Storage storage;
  CopyVia via = CopyVia::Plain;
  int cut_step = -1;        ///< The step that ends the kernel after it, if any.
  int cluster_step = -1;    ///< The step that made a cluster of the blocks that it reduces across, if any.
  int multicast_step = -1;  ///< The step that shares its copy among a cluster, if any.
  int producer_warps_step = -1;  ///< The step that gives its kernel's TMA copies warps of their own, if any.
  int lag_step = -1;             ///< The step that runs it one iteration behind its loop, if any.
  int alternate_step = -1;       ///< The step that makes its kernel's warpgroups take turns, if any.
  int pingpong_step = -1;        ///< The step that deals its tiles out to two warpgroups, if any.
  std::optional<Tensorized> tensorized;
  int resident_blocks = 0;  ///< If not 0, a multiprocessor must hold so many blocks of its kernel.
  int step = -1;            ///< The step that made it.

  [[nodiscard]] bool is_cut() const { return cut_step >= 0; }
  [[nodiscard]] bool is_reduction() const {
    return fusescope::is_reduction(kind()) || parts.front().per_result;
  }
  /// Its loops are those of its result, and carry a state along one axis.
  [[nodiscard]] bool is_running_scan() const { return is_scan(kind()) && !parts.front().per_result; }
  /// Its loops run over what it writes into its first operand, and not over its result.
  [[nodiscard]] bool loops_over_source() const { return is_update(kind()) && !parts.front().per_result; }
  /// Any element can be computed alone, from a fixed number of others.
  [[nodiscard]] bool is_plain() const { return !is_reduction() && !is_scan(kind()) && !is_update(kind()); }
  [[nodiscard]] OpKind kind() const { return parts.front().op.kind; }
  /// The tensor by which messages name it.
  [[nodiscard]] TensorId tensor() const { return parts.front().op.out.front(); }
  [[nodiscard]] std::vector<TensorId> results() const;
  /// Those that take storage: inside the inline position, and not reduced.
  [[nodiscard]] std::vector<AxisId> stored_loops() const;
  /// The tensors and scalars that it reads, each once.
  [[nodiscard]] std::vector<TensorId> operands() const;
  /// Also those that its ops name, and that only the other half of an rfactor reads. Ascending.
  [[nodiscard]] std::vector<TensorId> named_operands() const;
  /// Every member that is the position of a step.
  void for_each_step(const std::function<void(int&)>& visit);
  bool operator==(const Stage&) const = default;
};

struct ScheduledTensor {
  std::string name;
  DType dtype = DType::F32;
  std::vector<Expr> shape;
  std::vector<Margin> margins;
  StageId stage;    ///< None for an input.
  TensorId output;  ///< The fusion's output that it is stored as, if any: itself, until `cache_fork`.

  bool operator==(const ScheduledTensor&) const = default;
};

struct HintedAccess {
  TensorId tensor;
  TensorId user;  ///< None for all that read or write it.
  CacheHint hint = CacheHint::Normal;
  int step = -1;

  bool operator==(const HintedAccess&) const = default;
};

/// A number that a step has named: see knobs.h.
struct Knob {
  std::string name;
  int64_t value = 0;
  int step = -1;
  bool is_used = false;

  bool operator==(const Knob&) const = default;
};

/// A copy shares every entry of its tables, so read them through a const reference: see shared_table.h.
struct Schedule {
  std::shared_ptr<const Fusion> fusion;
  SharedTable<TensorId, ScheduledTensor> tensors;  ///< Add to it with `add_tensor`.
  SharedList<std::vector<TensorId>> by_name;       ///< The buckets of a hash table.
  SharedTable<StageId, Stage> stages;
  StageOrder order;                      ///< The stages that have parts.
  std::vector<std::string> specialized;  ///< Sizes that are compiled in as constants.
  bool magic_zero = false;
  std::vector<Knob> knobs;
  std::vector<HintedAccess> cache_hints;  ///< A later one overrides an earlier.
  SharedList<Step> steps;                 ///< Those applied so far, as they were written.
  std::shared_ptr<const Nest> nest;       ///< Which loops are shared; see nest.h.
  /// What messages call each step, where that is not its position from 1: in a history that has branches.
  SharedList<int> step_numbers;

  /// `step 3`, for a position in `steps`.
  [[nodiscard]] std::string step_name(int step) const;
  [[nodiscard]] TensorId find(std::string_view name) const;
  [[nodiscard]] const std::string& name_of(StageId stage) const {
    return tensors[stages[stage].tensor()].name;
  }
  [[nodiscard]] bool is_output(StageId stage) const;
  TensorId add_tensor(ScheduledTensor tensor);
};

/// `wanted`, with a number added if a tensor or size has that name.
std::string unused_name(const Schedule& schedule, const std::string& wanted);

/// The empty schedule: every tensor whole and serial.
Schedule unscheduled(std::shared_ptr<const Fusion> fusion);

}  // namespace fusescope
