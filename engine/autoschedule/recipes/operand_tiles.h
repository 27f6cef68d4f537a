// Bringing a matmul's operands into shared memory, by TMA or by the block's threads.
#pragma once

#include "autoschedule/recipes/matmul_tiles.h"

namespace fusescope::autoschedule {

inline constexpr int64_t swizzled_row_bytes = 128;
inline constexpr int64_t group_rows = 64;  ///< Of one wgmma.
inline constexpr int64_t mbarrier_bytes = 256;

bool has_wgmma(const Target& target);
/// Fails the recipe, with the reason, unless TMA can load the operand.
void require_tma_operand(const StepWriter& writer, const Matmul& matmul, size_t operand);
/// The rows of the tile are its last loop.
void swizzle_tile(StepWriter& writer, StageId tile, std::string note);
/// Rounds its last two loops up to multiples of `step`, with zeros past the operand's end.
void pad_tile(StepWriter& writer, StageId tile, int64_t step);
/// A few less than fit, if they need no more turns. Far fewer would waste the GPU at other sizes.
int64_t resident_blocks(int64_t tiles, int64_t most);
/// For the loop in which resident blocks take tiles in turn, if there is one.
void skip_missing_tiles(StepWriter& writer, StageId stage, AxisId turn);
/// The inputs with an element for each of the stage's own, that TMA can load, and that only `readers` read,
/// once each.
std::vector<TensorId> tiled_inputs(const StepWriter& writer, StageId stage, std::span<const StageId> readers);

struct Copying {
  int64_t width = 0;   ///< Threads along TIDx,
  int64_t height = 0;  ///< and along TIDy.
  int64_t stages = 1;
  bool is_swizzled = false;
  bool is_padded = false;  ///< Instead, which suits rows of any length.
  int64_t padding_step = 1;
  bool is_transposed = false;  ///< Its columns become padded rows, so it is copied element by element.
};

/// For a tile that threads fill and read, with rows of any length.
void swizzle_rows(StepWriter& writer, StageId tile);
/// Gives the copy of a tile, whose last two loops are its rows and columns, to all the block's threads. At
/// most `lanes` elements are contiguous and aligned.
void share_out_copy(StepWriter& writer, StageId tile, int64_t lanes, const Copying& how);
StageId copy_tile(StepWriter& writer, const Matmul& matmul, size_t operand, const OperandMemory& memory,
                  AxisId terms, const Copying& how);
/// Where the instruction can take that tile.
void load_by_ldmatrix(StepWriter& writer, const Matmul& matmul, StageId tile, const OperandMemory& memory);

}  // namespace fusescope::autoschedule
