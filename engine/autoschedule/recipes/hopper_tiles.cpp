#include "autoschedule/recipes/hopper_tiles.h"

#include <algorithm>

#include "schedule/nest.h"

namespace fusescope::autoschedule {
namespace {

constexpr int64_t most_stages = 6;
constexpr int64_t hopper_band = 16;

/// Makes a loop over runs of the tile's columns, outside its rows.
void slice_columns(StepWriter& writer, StageId stage, int64_t columns, std::string note) {
  std::vector<AxisId> order = writer.domain(stage).loops;
  const Halves slice = writer.split(stage, order.back(), columns, {"slice", "n_in_slice"}, std::move(note));
  order.back() = slice.inner;
  order.insert(order.end() - 2, slice.outer);
  writer.reorder(stage, order, "A slice's rows and columns go last.");
}

}  // namespace

bool suits_wgmma(const StepWriter& writer, const Matmul& matmul) {
  if (!has_wgmma(writer.target) || !is_tiled_matmul(writer, matmul.stage) ||
      !suits_tensor_cores(writer, matmul) || matmul.element_bytes() > 2 ||
      matmul.batch.size() + matmul.outer_terms.size() > 3)
    return false;
  for (size_t k = 0; k < 2; ++k) require_tma_operand(writer, matmul, k);
  return true;
}

HopperShape hopper_shape(const StepWriter& writer, const Matmul& matmul, const TileShape& tile) {
  const Target& target = writer.target;
  HopperShape shape{
      .tile = tile, .step = swizzled_row_bytes / matmul.element_bytes(), .groups = tile.m / group_rows};
  const bool pairs_up = divide_up(writer.extent(matmul.stage, matmul.m), tile.m) % 2 == 0;
  // A transposed tile's panels are such small boxes that sharing them only pays where rows straddle L2's
  // lines.
  const bool shares_well =
      matmul.element_bytes() == 1 || operand_memory(writer, matmul, 1).along_k ||
      writer.extent(matmul.stage, matmul.n) * matmul.element_bytes() % swizzled_row_bytes != 0;
  shape.cluster =
      pairs_up && shares_well && tile_count(writer, matmul, tile) >= target.multiprocessors ? 2 : 1;
  return shape;
}

std::optional<HopperShape> pingpong_shape(const StepWriter& writer, const Matmul& matmul,
                                          const TileShape& tile, std::span<const StageId> epilogue) {
  // Half tiles load more for each result, which only a long epilogue repays.
  constexpr int64_t terms_for_each_op = 128;
  constexpr int64_t fewest_turns = 2;
  constexpr int64_t columns = 256;
  int64_t ops = 0;
  for (const StageId stage : epilogue)
    ops += std::ranges::count(writer.now().nest->stages[stage].reads.reads, Read::Kind::Folded, &Read::kind);
  const int64_t terms =
      writer.extent(matmul.stage, matmul.k) * writer.extent(matmul.stage, matmul.outer_terms);
  if (matmul.element_bytes() != 2 || tile.m != 2 * group_rows || tile.n != columns ||
      ops * terms_for_each_op < terms ||
      tile_count(writer, matmul, tile) < fewest_turns * writer.target.multiprocessors)
    return std::nullopt;
  // Without multicast, L2 keeps up only while neighbouring blocks ask for the same columns.
  if (writer.extent(matmul.stage, matmul.n) > columns &&
      dividing_band(divide_up(writer.extent(matmul.stage, matmul.m), group_rows), hopper_band) <
          hopper_band / 2)
    return std::nullopt;
  HopperShape shape = hopper_shape(writer, matmul, {group_rows, columns});
  shape.is_pingpong = true;
  shape.cluster = 1;  // A pair of blocks would wait for each other's turns.
  return shape;
}

int64_t tma_stages(const StepWriter& writer, int64_t stage_bytes, int64_t other_bytes) {
  return std::min((writer.target.max_shared_per_block - mbarrier_bytes - other_bytes) / stage_bytes,
                  most_stages);
}

HopperLoops deal_out_tiles(StepWriter& writer, const Matmul& matmul, const HopperShape& shape) {
  const StageId stage = matmul.stage;
  const Tiles tiles = split_in_tiles(writer, matmul, shape.tile, shape.step);
  const Halves pair =
      shape.cluster == 1
          ? Halves{.outer = tiles.m.outer}
          : writer.split_tile(stage, tiles.m.outer, shape.cluster, {"m_cluster", "block_in_cluster"},
                              "Two blocks take tiles that need the same columns.");
  const AxisId all = order_tiles(writer, matmul, pair.outer, shape.has_whole_rows ? AxisId() : tiles.n.outer,
                                 hopper_band / shape.cluster, shape.is_pingpong);
  const int64_t blocks = resident_blocks(writer.extent(stage, all),
                                         std::max<int64_t>(writer.target.multiprocessors / shape.cluster, 1));
  const Halves turn =
      writer.extent(stage, all) <= blocks
          ? Halves{.inner = all}
          : writer.split_tile(
                stage, all, blocks, {"turn", "block"},
                "The blocks stay, and take tiles in turn, so that loading runs on from one to the next.");
  std::vector<AxisId> order{turn.inner, pair.inner, turn.outer};
  std::ranges::copy_if(writer.domain(stage).loops, std::back_inserter(order),
                       [&](AxisId loop) { return writer.domain(stage).axes[loop].unit; });
  const auto outer = static_cast<int>(std::ranges::count_if(order, [](AxisId loop) { return bool(loop); }));
  if (shape.has_whole_rows) order.push_back(tiles.n.outer);
  order.insert(order.end(), matmul.outer_terms.begin(), matmul.outer_terms.end());
  order.insert(order.end(), {tiles.k.outer, tiles.k.inner, tiles.m.inner, tiles.n.inner});
  writer.reorder(stage, order, "The sums stay in registers while the terms pass.");
  writer.parallelize(stage, turn.inner, Parallel::BIDx, "Tiles are independent, so they go to blocks.");
  writer.parallelize(stage, pair.inner, Parallel::BIDy, "These will be a cluster.");
  return {tiles, turn.outer, outer};
}

void share_rows(StepWriter& writer, StageId stage, const HopperShape& shape) {
  if (shape.groups == 1) return;
  std::vector<AxisId> order = writer.domain(stage).loops;
  const Halves group =
      writer.split_tile(stage, order.end()[-2], shape.tile.m / shape.groups, {"warpgroup", "m_in_warpgroup"},
                        "Each group of four warps takes some of the rows.");
  order.end()[-2] = group.inner;
  order.insert(order.end() - 3, group.outer);
  writer.reorder(stage, order, "The instruction's three loops go last.");
  writer.parallelize(stage, group.outer, Parallel::TIDy, "TIDx is left to the instruction's threads.");
}

void tensorize_groups(StepWriter& writer, StageId stage, AxisId terms) {
  writer.add(
      steps::Tensorize{writer.name(stage), MatrixFamily::Wgmma},
      "Tensor cores read both tiles from shared memory, and run on while the warps wait for the next.");
  writer.parallelize(stage, writer.domain(stage).use_of(terms)->outer, Parallel::Unroll,
                     "A step's instructions are one group.");
}

void pipeline_operand(StepWriter& writer, StageId tile, int64_t stages, bool is_multicast) {
  swizzle_tile(writer, tile, "As TMA writes it and tensor cores read it.");
  writer.add(steps::Pipeline{writer.name(tile), stages}, "As many stages as fit are on their way.");
  if (is_multicast)
    writer.add(steps::Multicast{writer.name(tile)}, "Each block of the pair loads half of it, for both.");
}

StageId add_result_tile(StepWriter& writer, StageId tile, const HopperShape& shape) {
  const StageId store = writer.cache_before(
      tile, "_tile", "TMA stores the results, while the next tile's sums begin.", CopyVia::Tma);
  if (shape.stored_columns < shape.tile.n) {
    slice_columns(writer, store, shape.stored_columns,
                  "They leave in slices, which makes room for one more stage of the operands.");
    slice_columns(writer, tile, shape.stored_columns, "The shared tile holds one slice.");
  }

  writer.inline_in(tile, tile, static_cast<int>(writer.domain(tile).loops.size()) - 2, "One at a time.");
  writer.layout(tile, std::span(writer.domain(tile).loops).last(2), 0,
                "Rows and columns, whichever thread has each.");
  swizzle_tile(writer, tile, "A warp's eight rows then lie in different banks.");
  return store;
}

void specialize_warps(StepWriter& writer, StageId stage, const HopperShape& shape, const HopperLoops& loops) {
  writer.add(steps::WarpSpecialize{writer.name(stage)}, "A warp that only loads never waits for arithmetic.");
  skip_missing_tiles(writer, stage, loops.turn);
  if (shape.is_pingpong)
    writer.add(
        steps::Pingpong{writer.name(stage)},
        "A second warpgroup takes every other tile, and multiplies while the first runs its epilogue.");
}

}  // namespace fusescope::autoschedule
