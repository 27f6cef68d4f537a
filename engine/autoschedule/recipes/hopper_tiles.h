// What the recipes for wgmma share. Persistent blocks take tiles in turn. One warp loads boxes into a
// pipeline, and groups of four multiply them.
#pragma once

#include "autoschedule/recipes/operand_tiles.h"

namespace fusescope::autoschedule {

struct HopperShape {
  TileShape tile;
  int64_t step = 0;
  int64_t groups = 1;  ///< Of four warps, that multiply.
  int64_t cluster = 1;
  int64_t stages = 1;
  int64_t stored_columns = 0;   ///< Of the shared tile that the results leave through, if they do.
  bool is_pingpong = false;     ///< Two groups take such tiles in turn, each with a shared tile of results.
  bool has_whole_rows = false;  ///< N is then kept out of the loop over tiles, so that it can be reduced.

  [[nodiscard]] int64_t rows_in_block() const { return tile.m * (is_pingpong ? 2 : 1); }
};

/// False for another kind of matmul or GPU. Fails, with the reason, if TMA cannot load an operand.
bool suits_wgmma(const StepWriter& writer, const Matmul& matmul);
/// With no room yet for a shared tile of results, and no stages.
HopperShape hopper_shape(const StepWriter& writer, const Matmul& matmul, const TileShape& tile);
/// A shape with half the rows in its place, if tensor cores would idle for long while `epilogue` runs.
std::optional<HopperShape> pingpong_shape(const StepWriter& writer, const Matmul& matmul,
                                          const TileShape& tile, std::span<const StageId> epilogue);
int64_t tma_stages(const StepWriter& writer, int64_t stage_bytes, int64_t other_bytes);

struct HopperLoops {
  Tiles tiles;
  AxisId turn;    ///< None if each block has one tile.
  int outer = 0;  ///< So many lie around a tile.
};
HopperLoops deal_out_tiles(StepWriter& writer, const Matmul& matmul, const HopperShape& shape);
/// Leaves the instruction's three loops last.
void share_rows(StepWriter& writer, StageId stage, const HopperShape& shape);
void tensorize_groups(StepWriter& writer, StageId stage, AxisId terms);
void pipeline_operand(StepWriter& writer, StageId tile, int64_t stages, bool is_multicast);
/// Returns the stage that stores `stage`'s result, which is left to fill the shared tile.
StageId add_result_tile(StepWriter& writer, StageId stage, const HopperShape& shape);
void specialize_warps(StepWriter& writer, StageId stage, const HopperShape& shape, const HopperLoops& loops);

}  // namespace fusescope::autoschedule
