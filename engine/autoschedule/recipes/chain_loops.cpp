// The loops that a chain's stages share, down to the lanes of its instructions.
#include <algorithm>
#include <ranges>

#include "autoschedule/recipes/chain_writer.h"
#include "schedule/dead_terms.h"
#include "schedule/find_uses.h"
#include "schedule/symbol_ids.h"

namespace fusescope::autoschedule {
namespace {

/// What a group of heads may stream, to find it in L2 again for its next rows.
constexpr int64_t cached_bytes = int64_t{16} << 20;
constexpr int64_t longest_grid_rows = 65535;

}  // namespace

void ChainWriter::lay_out_tiles() {
  const StageId stage = first_.stage;
  writer_.specialize(stage, std::array{first_.m, first_.n, first_.k}, "Whole tiles then need no tests.");
  for (const StageId first : chain_.firsts)
    writer_.specialize(first, std::array{chained_matmul(writer_, first).k},
                       "Its instructions are then a constant number.");
  for (const StageId second : chain_.seconds)
    writer_.specialize(second, std::array{chained_matmul(writer_, second).n},
                       "A row of sums is then a constant, which registers need.");
  const Halves m = writer_.split_tile(stage, first_.m, shape_.rows, {"m_tile", "m_in_tile"},
                                      cat("A block takes ", shape_.rows, " rows at a time."));
  const Halves part = part_length_ > 0
                          ? writer_.split_tile(stage, first_.n, part_length_, {"n_part", "n_in_part"},
                                               "In the same parts as its sums.")
                          : Halves{.inner = first_.n};
  const Halves n = writer_.split_tile(stage, part.inner, shape_.columns, {"n_tile", "n_in_tile"},
                                      cat("It walks along them, ", shape_.columns, " columns at a time."));
  const AxisId heads = writer_.merge(stage, first_.batch, "head", "One run of matrices.");
  std::vector<AxisId> order = skips_ && !part.outer && extent(m.outer) <= longest_grid_rows
                                  ? longest_rows_first(heads, m.outer)
                                  : all_alike(heads, m.outer);
  writer_.parallelize(stage, part.outer, Parallel::BIDy, "A block for each part.");
  order.push_back(part.outer);
  std::erase(order, AxisId());
  outer_loops_ = static_cast<int>(order.size());
  order.insert(order.end(), {n.outer, m.inner, n.inner, first_.k});
  writer_.reorder(stage, order, "The walk along N is inside a block's rows.");
}

/// Whether the mask hides the first column of the last row, and not the last column of the first.
bool ChainWriter::first_rows_are_longest() const {
  if (chain_.seconds.empty()) return false;
  const StageId second = chain_.seconds.front();
  const DeadTerms dead = dead_terms(now(), second);
  if (!dead.lengths.cells.empty()) return false;
  const auto is_dead = [&](int64_t row, int64_t column) {
    std::vector<Expr> at(writer_.domain(second).roots.size());
    at.end()[-3] = row;
    at.back() = column;
    return evaluate(substitute(dead.where, SymbolUse::Root, at), writer_.sizes) != 0;
  };
  return is_dead(extent(first_.m) - 1, 0) && !is_dead(0, extent(first_.n) - 1);
}

std::vector<AxisId> ChainWriter::longest_rows_first(AxisId heads, AxisId rows) {
  const StageId stage = first_.stage;
  int64_t together =
      std::clamp<int64_t>(cached_bytes / (extent(first_.n) * column_bytes()), 1, extent(heads));
  while (extent(heads) % together != 0) --together;
  if (extent(heads) / together > longest_grid_rows) together = extent(heads);
  const Halves group = heads && together < extent(heads)
                           ? writer_.split(stage, heads, together, {"head_group", "head"},
                                           "A few matrices at a time keep their operands in L2.")
                           : Halves{.inner = heads};
  if (!first_rows_are_longest())
    writer_.add(steps::Reverse{writer_.name(stage), writer_.loop(stage, rows)},
                "The last rows have the most tiles, and start first.");
  writer_.parallelize(stage, group.outer, Parallel::BIDz,
                      "Blocks differ in their work, so the GPU deals them out.");
  writer_.parallelize(stage, rows, Parallel::BIDy, "A block for each tile of rows.");
  writer_.parallelize(stage, group.inner, Parallel::BIDx, "Blocks with equal work start together.");
  return {group.outer, rows, group.inner};
}

std::vector<AxisId> ChainWriter::all_alike(AxisId heads, AxisId rows) {
  const StageId stage = first_.stage;
  const AxisId all = writer_.merge(stage, std::array{heads, rows}, "tile", "One run of tiles.");
  const int64_t blocks = resident_blocks(extent(all), writer_.target.multiprocessors);
  is_persistent_ = uses_wgmma_ && extent(all) > blocks;
  const Halves turn =
      is_persistent_
          ? writer_.split_tile(
                stage, all, blocks, {"turn", "block"},
                "The blocks stay, and take tiles in turn, so that loading runs on from one to the next.")
          : Halves{.inner = all};
  writer_.parallelize(stage, turn.inner, Parallel::BIDx,
                      "Tiles of rows are independent, so they go to blocks.");
  return {turn.inner, turn.outer};
}

void ChainWriter::undo_merges(StageId reshape) {
  const std::vector<AxisId> roots = writer_.domain(reshape).roots;
  const std::vector<int64_t> lengths = *merged_lengths(now(), reshape);
  for (const auto& [root, length] : std::views::zip(roots, lengths))
    writer_.split(reshape, root, length, {"part", "in_part"}, "These are the axes that it merges.");
}

void ChainWriter::share_loops() {
  for (const StageId stage : chain_.results) {
    if (now().stages[stage].kind() == OpKind::Reshape) undo_merges(stage);
  }
  std::vector<StageId> all = chain_.all();
  // From a matmul, the loops might take a way round through an operand that another shares. A tile has no K
  // to lead them there.
  const StageId pattern = chain_.tiles.empty() ? first_.stage : chain_.tiles.front();
  if (pattern != first_.stage) writer_.spread(first_.stage, {&pattern, 1});
  std::vector<StageId> others(all.begin() + 1, all.end());
  std::erase(others, pattern);
  writer_.spread(pattern, others);
  now().order.sort(all);
  for (const StageId stage : std::views::reverse(all)) {
    const std::vector<Use>& uses = now().nest->stages[stage].uses;
    const auto within =
        std::ranges::count_if(uses, [&](const Use& use) { return std::ranges::contains(all, use.reader); });
    if (uses.empty()) continue;
    if (within == 0) {
      writer_.add(steps::Cut{writer_.name(stage)},
                  "What reads it needs blocks of another shape, so the kernel ends here.");
    } else if (is_first(stage) || std::ranges::contains(chain_.tiles, stage)) {
      writer_.inline_in(stage, stage, outer_loops_ + 1, "One tile at a time.");
    } else if (now().stages[stage].parts.front().is_running) {
      writer_.inline_in(stage, stage, outer_loops_ + 1, "Each tile sees the maximum so far.");
    } else {
      writer_.inline_in(stage, stage, outer_loops_, "For the block's own rows.");
    }
  }
}

/// The loop that is left of a root inside the walk.
AxisId ChainWriter::inner_loop(StageId stage, AxisId root) const {
  const Transform* split = writer_.domain(stage).use_of(root);
  return split != nullptr ? inner_loop(stage, split->inner) : root;
}

void ChainWriter::tensorize(StageId stage) {
  const Matmul matmul = chained_matmul(writer_, stage);
  const AxisId n = inner_loop(stage, matmul.n);
  const AxisId k = inner_loop(stage, matmul.k);
  const Halves group =
      writer_.split(stage, inner_loop(stage, matmul.m), shape_.group_rows,
                    uses_wgmma_ ? HalfNames{"warpgroup", "m_in_warpgroup"} : HalfNames{"warp", "m_in_warp"},
                    cat(uses_wgmma_ ? "Each group of four warps" : "Each warp",
                        " takes whole rows, and reduces them alone."));
  const std::vector<AxisId>& loops = writer_.domain(stage).loops;
  std::vector<AxisId> order(loops.begin(), loops.begin() + outer_loops_ + 1);
  std::copy_if(loops.begin() + outer_loops_ + 1, loops.end(), std::back_inserter(order),
               [&](AxisId loop) { return writer_.domain(stage).axes[loop].unit; });
  order.insert(order.end(), {group.outer, k, group.inner, n});
  writer_.reorder(stage, order, "The instruction's three loops go last.");
  writer_.parallelize(stage, group.outer, Parallel::TIDy, "TIDx is left to the instruction's threads.");
  steps::Tensorize step{writer_.name(stage), uses_wgmma_ ? MatrixFamily::Wgmma : MatrixFamily::MmaSync};
  if (const int64_t columns = writer_.extent(stage, n); uses_wgmma_ && columns % instruction_side != 0)
    step.shape = {group_rows, round_up(columns, instruction_side), instruction_side};
  writer_.add(std::move(step), is_first(stage)
                                   ? "Tensor cores sum the tile."
                                   : "The tile is an operand as it lies in the lanes' registers.");
  if (const Transform* steps = writer_.domain(stage).use_of(k))
    writer_.parallelize(stage, steps->outer, Parallel::Unroll, "A tile's instructions follow each other.");
}

void ChainWriter::give_lanes(StageId matmul, std::initializer_list<const std::vector<StageId>*> lists) {
  std::vector<StageId> stages;
  for (const std::vector<StageId>* list : lists) stages.insert(stages.end(), list->begin(), list->end());
  if (!stages.empty())
    writer_.add(steps::LanesLike{writer_.name(matmul), writer_.names(stages)},
                "Each element stays in the lane that summed it.");
}

}  // namespace fusescope::autoschedule
