// A block keeps its rows of A, and walks along N. Each tile of the first matmul's result stays in the lanes
// that summed it, while it is reduced or multiplied again.
#pragma once

#include <algorithm>
#include <map>

#include "autoschedule/matmul_chain.h"
#include "autoschedule/recipes/operand_tiles.h"

namespace fusescope::autoschedule {

struct ChainShape {
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t group_rows = 0;  ///< Of a warp or warpgroup.
};

/// An operand that waits in shared memory.
struct ChainOperand {
  StageId matmul;
  size_t place = 0;
  OperandMemory memory;
  int64_t width = 0;       ///< For each row or column of the first's result, in whole instructions.
  bool is_held = false;    ///< For the whole walk.
  bool is_shared = false;  ///< A first matmul reads its tile too, transposed.
};

/// A matmul's last three roots are M, N and K.
Matmul chained_matmul(const StepWriter& writer, StageId stage);

class ChainWriter {
 public:
  ChainWriter(StepWriter& writer, MatmulChain chain, bool uses_wgmma)
      : writer_(writer),
        chain_(std::move(chain)),
        uses_wgmma_(uses_wgmma),
        first_(chained_matmul(writer, chain_.firsts.front())) {}

  std::vector<StageId> write() &&;

 private:
  [[nodiscard]] const Schedule& now() const { return writer_.now(); }
  [[nodiscard]] int64_t extent(AxisId axis) const { return writer_.extent(first_.stage, axis); }
  [[nodiscard]] bool is_first(StageId stage) const { return std::ranges::contains(chain_.firsts, stage); }
  [[nodiscard]] int64_t column_bytes() const { return operand_bytes(false); }
  [[nodiscard]] bool has_walk() const { return extent(first_.n) > shape_.columns || is_persistent_; }

  // In chain_shape.cpp.
  [[nodiscard]] StageId second_with_operand_of(StageId first) const;
  void list_operands();
  void choose_stored();
  [[nodiscard]] int64_t result_columns() const;
  [[nodiscard]] int64_t operand_bytes(bool are_held) const;
  void fit_shape();
  [[nodiscard]] bool has_long_turns() const;
  void choose_shape();
  void share_long_rows();

  // In chain_loops.cpp.
  void lay_out_tiles();
  [[nodiscard]] bool first_rows_are_longest() const;
  std::vector<AxisId> longest_rows_first(AxisId heads, AxisId rows);
  std::vector<AxisId> all_alike(AxisId heads, AxisId rows);
  void undo_merges(StageId reshape);
  void share_loops();
  [[nodiscard]] AxisId inner_loop(StageId stage, AxisId root) const;
  void tensorize(StageId stage);
  void give_lanes(StageId matmul, std::initializer_list<const std::vector<StageId>*> lists);

  // In chain_loads.cpp.
  [[nodiscard]] AxisId loop_of(const ChainOperand& operand) const;
  [[nodiscard]] std::vector<std::pair<StageId, TensorId>> side_operands() const;
  void load_by_tma(std::vector<StageId>& stages);
  void load_by_threads(std::vector<StageId>& stages);
  void overlap();

  StepWriter& writer_;
  MatmulChain chain_;
  bool uses_wgmma_;
  Matmul first_;
  std::vector<ChainOperand> operands_;
  std::map<StageId, std::vector<StageId>>
      results_of_;  ///< The stored ones, by the second whose lanes they take.
  ChainShape shape_;
  bool skips_ = false;
  int64_t part_length_ = 0;  ///< If blocks share rows.
  bool is_persistent_ = false;
  int outer_loops_ = 0;  ///< Around the walk along N.
  int64_t depth_ = 1;
};

}  // namespace fusescope::autoschedule
