// A matmul on wgmma whose rows are reduced in the lanes that summed them. If one tile has whole rows, a norm
// can go on to use what it has found. If not, each tile leaves a partial result for a later kernel.
#include <algorithm>
#include <ranges>

#include "autoschedule/recipes/hopper_tiles.h"
#include "autoschedule/recipes/result_tiles.h"
#include "schedule/find_uses.h"

namespace fusescope::autoschedule {
namespace {

constexpr int64_t widest_tile = 256;

/// Those that reduce or use the matmul's rows. None unless they are all that needs it.
std::vector<StageId> row_stages(const StepWriter& writer, const Matmul& matmul,
                                const Table<StageId, bool>& open, bool has_whole_rows) {
  const Schedule& schedule = writer.now();
  const std::vector<Expr>& shape = schedule.tensors[schedule.stages[matmul.stage].tensor()].shape;
  const auto reduces_rows = [&](StageId id) {
    const Stage& stage = schedule.stages[id];
    const Part& part = stage.parts.front();
    return open[id] && stage.is_reduction() && has_trait(part.op.kind, OpTrait::ReducesAxes) &&
           part.op.kind != OpKind::Topk && part.partials.empty() &&
           part.op.attributes.axes == std::vector{static_cast<int>(shape.size()) - 1} &&
           schedule.tensors[std::get<TensorId>(part.op.in.front())].shape == shape;
  };
  const auto may_join = [&](StageId id) {
    return id.index() < open.size() && open[id] && (schedule.stages[id].is_plain() || reduces_rows(id));
  };
  std::vector<StageId> sources{matmul.stage};
  sources.insert(sources.end(), matmul.epilogue.begin(), matmul.epilogue.end());
  for (const StageId source : sources) {
    for (const Use& use : schedule.nest->stages[source].uses) {
      if (!reduces_rows(use.reader)) continue;
      std::vector<StageId> members =
          gather_group(schedule, use.reader, may_join, has_whole_rows ? Reach::Rereads : Reach::Results)
              .members();
      if (!has_whole_rows) {
        std::erase_if(members, std::not_fn(reduces_rows));
        members.insert(members.end(), matmul.epilogue.begin(), matmul.epilogue.end());
      }
      const auto is_member = [&](const Use& other) { return std::ranges::contains(members, other.reader); };
      const auto is_read_within = [&](StageId stage) {
        return std::ranges::all_of(schedule.nest->stages[stage].uses, is_member);
      };
      if (!schedule.is_output(matmul.stage) && std::ranges::all_of(sources, is_read_within)) return members;
    }
  }
  return {};
}

class RowsWriter {
 public:
  RowsWriter(StepWriter& writer, Matmul matmul, std::vector<StageId> members, const HopperShape& shape)
      : writer_(writer), matmul_(std::move(matmul)), members_(std::move(members)), shape_(shape) {
    now().order.sort(members_);
  }

  std::vector<StageId> write() && {
    const StageId result = members_.back();
    if (shape_.has_whole_rows && now().stages[result].is_plain() &&
        has_aligned_rows(writer_, matmul_, result) && take_room(now().stages[result].tensor()))
      shape_.stored_columns = shape_.tile.n;
    const std::vector<std::pair<StageId, TensorId>> sides = side_operands();
    shape_.stages = tma_stages(writer_, stage_bytes(), other_bytes_);
    const HopperLoops loops = deal_out_tiles(writer_, matmul_, shape_);
    if (!shape_.has_whole_rows) reduce_each_tile();
    writer_.spread(matmul_.stage, members_);
    std::vector<StageId> stages = members_;
    if (shape_.stored_columns > 0) stages.push_back(add_result_tile(writer_, result, shape_));
    share_rows(writer_, matmul_.stage, shape_);
    tensorize_groups(writer_, matmul_.stage, loops.tiles.k.inner);
    stages.push_back(matmul_.stage);
    keep_in_kernel(stages, loops.outer);
    for (const auto& [reader, tensor] : sides) {
      if (shape_.is_pingpong) {
        stages.push_back(writer_.cache(tensor, "_early",
                                       "It comes while the warpgroup waits for its turn and multiplies."));
        writer_.inline_in(members_.emplace_back(stages.back()), reader, loops.outer, "One tile at a time.");
        continue;
      }
      stages.push_back(writer_.cache(tensor, "_tile", "It comes while the matmul runs.", CopyVia::Tma));
      writer_.inline_in(stages.back(), reader, loops.outer, "One tile at a time.");
      swizzle_tile(writer_, stages.back(), "As TMA writes it, with eight rows in different banks.");
    }
    writer_.add(steps::LanesLike{writer_.name(matmul_.stage), writer_.names(members_)},
                "Each element stays in the lane that summed it.");
    for (size_t k = 0; k < 2; ++k) {
      stages.push_back(add_operand_tile(writer_, matmul_, k, loops.tiles.k.outer, CopyVia::Tma));
      pipeline_operand(writer_, stages.back(), shape_.stages, k == 1 && shape_.cluster > 1);
    }
    specialize_warps(writer_, matmul_.stage, shape_, loops);
    return stages;
  }

 private:
  [[nodiscard]] const Schedule& now() const { return writer_.now(); }
  [[nodiscard]] int64_t stage_bytes() const { return (shape_.tile.m + shape_.tile.n) * swizzled_row_bytes; }

  /// For a shared tile of the tensor, if that leaves two stages for the operands.
  bool take_room(TensorId tensor) {
    const int64_t bytes = shape_.rows_in_block() * shape_.tile.n * size_of(now().tensors[tensor].dtype);
    if (tma_stages(writer_, stage_bytes(), other_bytes_ + bytes) < 2) return false;
    other_bytes_ += bytes;
    return true;
  }

  /// Such as a residual, which threads would wait for. Under `pingpong`, registers have room for one of 16
  /// bits.
  std::vector<std::pair<StageId, TensorId>> side_operands() {
    std::vector<std::pair<StageId, TensorId>> found;
    for (const StageId stage : members_) {
      if (writer_.domain(stage).roots.size() + 1 != writer_.domain(matmul_.stage).roots.size()) continue;
      for (const TensorId tensor :
           tiled_inputs(writer_, stage, shape_.is_pingpong ? members_ : std::vector{stage})) {
        if (shape_.is_pingpong ? found.empty() && size_of(now().tensors[tensor].dtype) <= 2
                               : take_room(tensor))
          found.emplace_back(stage, tensor);
      }
    }
    return found;
  }

  void reduce_each_tile() {
    for (StageId& stage : members_) {
      if (!now().stages[stage].is_reduction()) continue;
      const Halves columns = writer_.split_tile(stage, writer_.domain(stage).roots.back(), shape_.tile.n,
                                                {"n_tile", "n_in_tile"}, "As the matmul's rows are split.");
      stage = writer_.rfactor(stage, columns.inner,
                              "Each tile is reduced while it is in registers, and so never stored.");
    }
  }

  void keep_in_kernel(std::vector<StageId> stages, int outer) {
    now().order.sort(stages);
    for (const StageId stage : std::views::reverse(stages)) {
      const std::vector<Use>& uses = now().nest->stages[stage].uses;
      if (std::ranges::none_of(uses,
                               [&](const Use& use) { return std::ranges::contains(stages, use.reader); })) {
        close_kernel(writer_, std::array{stage});
      } else if (!now().stages[stage].placement.is_inlined()) {
        writer_.inline_in(stage, stage, outer, "For the block's own tile.");
      }
    }
  }

  StepWriter& writer_;
  Matmul matmul_;
  std::vector<StageId> members_;
  HopperShape shape_;
  int64_t other_bytes_ = 0;
};

}  // namespace

std::vector<StageId> schedule_hopper_rows(StepWriter& writer, StageId lead,
                                          const Table<StageId, bool>& open) {
  const Matmul matmul = matmul_of(writer, lead, open);
  if (matmul.element_bytes() != 2 || !suits_wgmma(writer, matmul) ||
      writer.domain(lead).logical.back() != matmul.n)
    return {};
  const int64_t columns = std::min(round_up(writer.extent(lead, matmul.n), group_rows), widest_tile);
  const std::array<TileShape, 2> tiles_on_offer = {
      {{2 * group_rows, columns, 1}, {group_rows, columns, 0.7}}};
  HopperShape shape =
      hopper_shape(writer, matmul, best_tile(writer, matmul, tiles_on_offer, writer.target.multiprocessors));
  shape.has_whole_rows = writer.extent(lead, matmul.n) <= columns;
  if (shape.has_whole_rows) shape.cluster = 1;  // Memory bounds it, and a pair would wait for each other.
  std::vector<StageId> members = row_stages(writer, matmul, open, shape.has_whole_rows);
  // With fewer tiles, narrower ones or shared terms fill the GPU, which gains more.
  if (members.empty() || tile_count(writer, matmul, shape.tile) * 2 < writer.target.multiprocessors)
    return {};
  if (const auto halved = pingpong_shape(writer, matmul, shape.tile, members);
      halved && shape.has_whole_rows) {
    shape = *halved;
    shape.has_whole_rows = true;
  }
  return RowsWriter(writer, matmul, std::move(members), shape).write();
}

}  // namespace fusescope::autoschedule
