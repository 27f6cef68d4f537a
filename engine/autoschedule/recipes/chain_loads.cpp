// How a chain's operands reach shared memory, and what overlaps meanwhile.
#include <algorithm>

#include "autoschedule/recipes/chain_writer.h"

namespace fusescope::autoschedule {

/// The loop for each turn of which the operand gets a tile.
AxisId ChainWriter::loop_of(const ChainOperand& operand) const {
  return writer_.domain(operand.matmul).loops[outer_loops_ - (operand.is_held ? 1 : 0)];
}

/// Operands with an element for each of a tile's, such as a bias, which threads would wait for.
std::vector<std::pair<StageId, TensorId>> ChainWriter::side_operands() const {
  std::vector<std::pair<StageId, TensorId>> found;
  for (const StageId stage : chain_.tiles) {
    for (const TensorId tensor : tiled_inputs(writer_, stage, {&stage, 1})) found.emplace_back(stage, tensor);
  }
  return found;
}

void ChainWriter::load_by_tma(std::vector<StageId>& stages) {
  constexpr int64_t most_stages = 4;
  const int64_t held_bytes = shape_.rows * operand_bytes(true);
  int64_t stage_bytes = shape_.columns * column_bytes();
  int64_t room = writer_.target.max_shared_per_block - mbarrier_bytes - held_bytes;
  std::vector<StageId> streamed;
  for (const auto& [reader, tensor] : side_operands()) {
    const int64_t bytes = shape_.rows * shape_.columns * size_of(now().tensors[tensor].dtype);
    if (2 * (stage_bytes + bytes) > room) continue;
    stage_bytes += bytes;
    streamed.push_back(writer_.cache(
        tensor, "_tile", "It comes with each tile, ahead of the threads that need it.", CopyVia::Tma));
    writer_.inline_in(streamed.back(), reader, outer_loops_ + 1, "One tile at a time.");
  }
  std::vector<StageId> held;
  for (const ChainOperand& operand : operands_) {
    const Matmul matmul = chained_matmul(writer_, operand.matmul);
    const StageId tile =
        add_operand_tile(writer_, matmul, operand.place, loop_of(operand), CopyVia::Tma, operand.is_shared);
    pad_tile(writer_, tile, instruction_side);
    (operand.is_held ? held : streamed).push_back(tile);
  }
  // A lagging matmul keeps two stages in use, so only a third lets a load run ahead.
  const int64_t wanted_stages = std::clamp<int64_t>(room / stage_bytes, 2, 3);
  const bool holds_two = is_persistent_ && room - held_bytes >= wanted_stages * stage_bytes;
  room -= holds_two ? held_bytes : 0;
  for (const StageId tile : held) {
    swizzle_tile(writer_, tile, "As TMA writes it and tensor cores read it.");
    if (holds_two) writer_.add(steps::Pipeline{writer_.name(tile), 2}, "The next rows are on their way.");
  }
  depth_ = std::min(room / stage_bytes, most_stages);
  if (has_walk()) depth_ = writer_.choose("stages", depth_, {depth_ > 2 ? depth_ - 1 : 0});
  for (const StageId tile : streamed) {
    swizzle_tile(writer_, tile, "As TMA writes it, with eight rows in different banks.");
    if (has_walk())
      writer_.add(steps::Pipeline{writer_.name(tile), depth_}, "As many stages as fit are on their way.");
  }
  stages.insert(stages.end(), held.begin(), held.end());
  stages.insert(stages.end(), streamed.begin(), streamed.end());
}

void ChainWriter::load_by_threads(std::vector<StageId>& stages) {
  const int64_t warps = shape_.rows / shape_.group_rows;
  for (const ChainOperand& operand : operands_) {
    const Matmul matmul = chained_matmul(writer_, operand.matmul);
    const Copying how{.width = warp_size,
                      .height = warps,
                      .stages = !operand.is_held && has_walk() ? 2 : 1,
                      .is_swizzled = true,
                      .padding_step = instruction_side};
    stages.push_back(copy_tile(writer_, matmul, operand.place, operand.memory, loop_of(operand), how));
    load_by_ldmatrix(writer_, matmul, stages.back(), operand.memory);
  }
}

void ChainWriter::overlap() {
  const std::string name = writer_.name(first_.stage);
  writer_.add(steps::WarpSpecialize{name}, "A warp that only loads never waits for arithmetic.");
  if (is_persistent_)
    skip_missing_tiles(writer_, first_.stage, writer_.domain(first_.stage).loops[outer_loops_ - 1]);
  // With several groups of instructions in a turn, the warpgroups fill each other's gaps unasked.
  if (chain_.firsts.size() > 1) return;
  if (chain_.seconds.size() == 1 && !operands_.back().is_shared && extent(first_.n) > shape_.columns &&
      depth_ > 1 && shape_.rows <= 2 * group_rows)
    writer_.add(steps::Lag{writer_.name(chain_.seconds.front())},
                "It runs beside the arithmetic of the next tile.");
  // With less to multiply for each element, both groups are mostly at their arithmetic, and turns only make
  // them wait.
  if (shape_.rows > shape_.group_rows && has_long_turns())
    writer_.add(steps::Alternate{name},
                "One warpgroup has the tensor cores while the other does its arithmetic.");
}

}  // namespace fusescope::autoschedule
