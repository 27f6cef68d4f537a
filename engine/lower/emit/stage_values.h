// The values of one iteration of a stage: its loads, its folded producers, its ops, and its stores.
#pragma once
#include <unordered_map>

#include "lower/plan/plan.h"

namespace fusescope::lowering {

class StageValues {
 public:
  /// Emits what a term needs, or with `at_finish`, what a reduction needs to finish a result.
  /// `totals` then has each part's first accumulator.
  StageValues(const Plan& plan, Code& code, StageId stage, bool at_finish,
              std::vector<ir::Value> totals = {});
  /// Emits just what one operand of a term needs, at the indices that `at` has in place of the stage's own.
  StageValues(const Plan& plan, Code& code, StageId stage, const StageRun& at, size_t operand);

  /// Entry `k` of a part's `part_operands`, converted as the op asks and then to `type`.
  ir::Value operand(size_t part, size_t k, DType type);
  /// The term of a scan or a scatter, or `identity` where the result does not take it.
  ir::Value chosen_term(size_t part, const ir::Value& identity);
  /// A scatter's result, in the arithmetic type.
  ir::Value scattered(size_t part);
  /// The result of a stage that is no reduction.
  ir::Value result();

 private:
  void read_all(bool at_finish, std::optional<size_t> only);
  /// Null unless the read is a bool that depends on no data.
  ir::Value mask_by_position(const Read& read);
  /// With the same mask as a condition on indices and loaded lengths, if there is one, for where that is
  /// exact.
  ir::Value mask_by_lengths(const Read& read, const ir::Value& computed);
  /// In the index type.
  void make_room_for(std::span<const Expr> compared);
  ir::Predicate guard_of(const Read& read);
  ir::Value read_value(size_t number);
  ir::Value stored_value(size_t number, const ir::Predicate& guard);
  void look_up(const Read& read, const ir::Predicate& guard);
  ir::Value operand_value(const Op& op, size_t k, const OperandRead& read, DType type, bool raw);
  ir::Value op_value(const Part& part, std::span<const OperandRead> operands, std::span<const Expr> at);
  ir::Value moved_value(const Op& op, std::span<const OperandRead> operands);
  ir::Value where(const Expr& condition, const ir::Value& then, const ir::Value& otherwise);
  [[nodiscard]] Expr here(const Expr& expr) const { return refiner_(expr); }
  [[nodiscard]] std::vector<Expr> here(std::vector<Expr> index) const {
    std::ranges::transform(index, index.begin(), std::ref(refiner_));
    return index;
  }

  Code& code_;
  const Plan& plan_;
  StageId id_;
  const StageRun& run_;
  Substitution refiner_ = plan_.refiner(run_.roots);
  const StageReads& reads_;
  std::vector<ir::Value> totals_;
  std::vector<ir::Value> values_;
  std::unordered_map<Expr, ir::Reason, ExprHash> guard_reasons_;  ///< Filled when a read first has a guard.
};

/// Stores one of the stage's results wherever it is needed, once however many threads have it.
void store_result(const Plan& plan, Code& code, StageId stage, TensorId tensor, const ir::Value& value);

}  // namespace fusescope::lowering
