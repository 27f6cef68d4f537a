// The values of one iteration of a stage: its loads, its folded producers, its ops, and its stores.
#pragma once
#include "lower/code.h"

namespace fusescope::lowering {

class StageValues {
 public:
  /// Emits what a term needs, or with `at_finish`, what a reduction needs to finish a result.
  /// `totals` then has each part's first accumulator.
  /// With `only`, just what that operand of a term needs.
  StageValues(Code& code, StageId stage, bool at_finish, std::vector<ir::Value> totals = {},
              std::optional<size_t> only = {});

  /// Entry `k` of a part's `part_operands`, converted as the op asks and then to `type`.
  ir::Value operand(size_t part, size_t k, DType type);
  /// The term of a scan or a scatter, or `identity` where the result does not take it.
  ir::Value chosen_term(size_t part, const ir::Value& identity);
  /// A scatter's result, in the arithmetic type.
  ir::Value scattered(size_t part);
  /// The result of a stage that is no reduction.
  ir::Value result();

 private:
  ir::Value read_value(size_t number);
  ir::Value stored_value(size_t number, const Expr& guard);
  void look_up(const Read& read, const Expr& guard);
  ir::Value operand_value(const Op& op, size_t k, const OperandRead& read, DType type, bool raw);
  ir::Value op_value(const Part& part, std::span<const OperandRead> operands, std::span<const Expr> at);
  ir::Value moved_value(const Op& op, std::span<const OperandRead> operands);
  ir::Value where(const Expr& condition, const ir::Value& then, const ir::Value& otherwise);
  [[nodiscard]] Expr here(const Expr& expr) const { return lowering_.refine(expr, run_.roots); }

  Code& code_;
  Lowering& lowering_;
  StageId id_;
  const StageRun& run_;
  const StageReads& reads_;
  std::vector<ir::Value> totals_;
  std::vector<ir::Value> values_;
};

/// The blocks and threads that take part in the stage, of all that are launched.
Expr thread_predicate(const Lowering& lowering, StageId stage, bool of_terms);
/// Where the stage has an element to compute, or with `of_terms`, where it has a term to reduce.
Expr stage_predicate(const Lowering& lowering, StageId stage, bool of_terms);

/// Stores one of the stage's results wherever it is needed, once however many threads have it.
void store_result(Code& code, StageId stage, TensorId tensor, const ir::Value& value);

/// The symbol that is 1 in the block that arrives last at a grid reduction.
Expr is_last_block(const Lowering& lowering, StageId reduction);

}  // namespace fusescope::lowering
