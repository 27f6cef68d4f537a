// What a chain keeps in registers and in shared memory, and how large its tiles can then be.
#include <algorithm>
#include <bit>
#include <ranges>
#include <set>

#include "algebra/bounds.h"
#include "autoschedule/recipes/chain_writer.h"
#include "schedule/cells.h"
#include "schedule/dead_terms.h"
#include "schedule/index_maps.h"
#include "schedule/nest.h"
#include "schedule/symbol_ids.h"

namespace fusescope::autoschedule {
namespace {

constexpr int64_t fewest_columns = 32;

/// Lengths that differ from row to row say nothing of a whole tile.
bool hides_tiles(const Schedule& schedule, StageId reduction) {
  const Domain& domain = schedule.stages[reduction].domain;
  const Expr row = root_symbols(domain).end()[is_matmul(schedule.stages[reduction].kind()) ? -3 : -2];
  const auto follows_row = [&](const Cell& length) {
    return std::ranges::any_of(length.index, [&](const Expr& index) { return mentions(index, row); });
  };
  const DeadTerms dead = dead_terms(schedule, reduction);
  const SymbolFilter is_of_row = [&](const Symbol& symbol) {
    const std::optional<size_t> number = symbol_number(symbol, SymbolUse::Length);
    return number && follows_row(dead.lengths.cells[*number]);
  };
  return !for_all(dead.where, is_of_row).is(0);
}

}  // namespace

/// The second matmul whose B this one's is the transpose of, if nothing else reads that.
StageId ChainWriter::second_with_operand_of(StageId first) const {
  const auto operand_of = [&](StageId stage) {
    return std::get<TensorId>(now().stages[stage].parts.front().op.in[1]);
  };
  const StageId view = now().tensors[operand_of(first)].stage;
  if (!view || !now().stages[view].placement.folded || now().stages[view].kind() != OpKind::Permute)
    return {};
  const std::vector<int>& axes = now().stages[view].parts.front().op.attributes.axes;
  const TensorId source = now().stages[view].operands().front();
  const auto second = std::ranges::find(chain_.seconds, source, operand_of);
  const bool swaps_last = axes.back() == std::ssize(axes) - 2 && axes.end()[-2] == axes.back() + 1 &&
                          std::is_sorted(axes.begin(), axes.end() - 1);
  return swaps_last && second != chain_.seconds.end() && now().stages[first].kind() == OpKind::Matmul &&
                 now().stages[*second].kind() == OpKind::Matmul && now().nest->readers[source].size() == 2 &&
                 now().nest->readers[operand_of(first)].size() == 1
             ? *second
             : StageId();
}

void ChainWriter::list_operands() {
  const auto add = [&](StageId stage, size_t place, bool is_shared) {
    const Matmul matmul = chained_matmul(writer_, stage);
    if (uses_wgmma_) require_tma_operand(writer_, matmul, place);
    const int64_t width =
        round_up(writer_.extent(stage, is_first(stage) ? matmul.k : matmul.n), instruction_side);
    operands_.push_back({stage, place, operand_memory(writer_, matmul, place), width, place == 0, is_shared});
  };
  std::set<StageId> sharing;
  for (const StageId first : chain_.firsts) {
    add(first, 0, false);
    const StageId second = uses_wgmma_ ? second_with_operand_of(first) : StageId();
    if (!second || !sharing.insert(second).second) add(first, 1, false);
  }
  for (const StageId second : chain_.seconds) add(second, 1, sharing.contains(second));
}

/// A tile is stored in registers if several stages need it, or if a second matmul would have to wait for
/// its arithmetic. All else that only the chain reads is folded.
void ChainWriter::choose_stored() {
  const Schedule before = now();
  std::vector<StageId> all = chain_.all();
  before.order.sort(all);
  std::map<StageId, std::set<StageId>> consumers;
  std::vector<StageId> stored;
  std::vector<StageId> folded;
  for (const StageId id : std::views::reverse(all)) {
    const Stage& stage = before.stages[id];
    std::set<StageId>& own = consumers[id];
    bool is_read_outside = before.is_output(id);
    for (const StageId reader : before.nest->readers[stage.tensor()]) {
      if (consumers.contains(reader)) own.insert(consumers[reader].begin(), consumers[reader].end());
      is_read_outside |= !consumers.contains(reader) && is_needed(before, reader);
    }
    const bool is_tile =
        std::ranges::contains(chain_.tiles, id) &&
        before.tensors[stage.tensor()].shape == before.tensors[before.stages[first_.stage].tensor()].shape;
    const bool feeds_matmul =
        std::ranges::any_of(own, [&](StageId one) { return is_matmul(before.stages[one].kind()); });
    const bool is_kept = !stage.is_plain() || is_read_outside ||
                         (is_tile && stage.kind() != OpKind::Cast && (own.size() > 1 || feeds_matmul));
    if (is_kept) own = {id};
    if (is_kept == stage.placement.folded) (is_kept ? stored : folded).push_back(id);
  }
  for (const StageId stage : stored)
    writer_.add(steps::Inline{writer_.name(stage), 0}, "It is worked out once, and kept.");
  if (!folded.empty()) writer_.add(steps::Fold{writer_.names(folded)}, "Each is needed in one place.");
  std::map<TensorId, StageId> seconds;
  for (const StageId second : chain_.seconds) seconds[now().stages[second].tensor()] = second;
  for (const StageId id : chain_.results) {
    const std::vector<TensorId> operands = now().stages[id].operands();
    const StageId second = seconds[now().stages[id].tensor()] = seconds.at(
        *std::ranges::find_if(operands, [&](TensorId operand) { return seconds.contains(operand); }));
    if (!now().stages[id].placement.folded) results_of_[second].push_back(id);
  }
  for (auto* list : {&chain_.tiles, &chain_.rows, &chain_.results})
    std::erase_if(*list, [&](StageId stage) { return now().stages[stage].placement.folded; });
}

int64_t ChainWriter::result_columns() const {
  int64_t columns = 0;
  for (const StageId second : chain_.seconds)
    columns += writer_.extent(second, chained_matmul(writer_, second).n);
  return columns;
}

/// Of the operands for one row, or else for one column.
int64_t ChainWriter::operand_bytes(bool are_held) const {
  int64_t width = 0;
  for (const ChainOperand& operand : operands_) width += operand.is_held == are_held ? operand.width : 0;
  return width * first_.element_bytes();
}

/// Further first matmuls take registers for their sums, and shared memory for their operands.
void ChainWriter::fit_shape() {
  // Tests for a ragged edge take some too.
  const bool is_ragged = chain_.firsts.size() > 1 && extent(first_.n) % shape_.columns != 0;
  const int64_t most_sums = is_ragged ? 160 : 192;
  const auto sums = [&] {
    const int64_t threads = uses_wgmma_ ? 4 * warp_size : warp_size;
    return (result_columns() + std::ssize(chain_.firsts) * shape_.columns) * shape_.group_rows / threads;
  };
  const auto is_too_large = [&] {
    return shape_.rows * operand_bytes(true) + 2 * shape_.columns * column_bytes() >
           writer_.target.max_shared_per_block - mbarrier_bytes;
  };
  if (!uses_wgmma_ && chain_.firsts.size() > 1) shape_.group_rows = instruction_side;
  while (shape_.columns > fewest_columns && (sums() > most_sums || is_too_large())) shape_.columns /= 2;
  while (shape_.rows > shape_.group_rows && is_too_large()) shape_.rows /= 2;
}

bool ChainWriter::has_long_turns() const {
  return chain_.seconds.empty() || extent(first_.k) + result_columns() > widest_result / 2;
}

void ChainWriter::choose_shape() {
  const int64_t heads = writer_.extent(first_.stage, first_.batch);
  const bool fills_gpu =
      extent(first_.m) > group_rows &&
      heads * divide_up(extent(first_.m), 2 * group_rows) >= writer_.target.multiprocessors * 3 / 4;
  const bool is_wide = std::max(result_columns(), extent(first_.k)) > widest_result / 2;
  if (uses_wgmma_) {
    shape_ = {fills_gpu ? 2 * group_rows : group_rows, is_wide ? 64 : 128, group_rows};
  } else {
    shape_ = {fills_gpu && !is_wide ? 128 : 64, is_wide ? 32 : 64, fills_gpu && !is_wide ? 32 : 16};
  }
  // Narrow heads leave more arithmetic than tensor cores hide, which more warps overlap better than a lag.
  const int64_t many_rows = 4 * group_rows;
  if (uses_wgmma_ && chain_.firsts.size() == 1 && !has_long_turns() && extent(first_.m) % many_rows == 0 &&
      heads * extent(first_.m) / many_rows >= writer_.target.multiprocessors)
    shape_ = {many_rows, group_rows, group_rows};
  fit_shape();
  shape_.columns = std::min<int64_t>(shape_.columns, std::bit_ceil<uint64_t>(extent(first_.n)));
  shape_.columns =
      writer_.choose("columns", shape_.columns, {shape_.columns > fewest_columns ? shape_.columns / 2 : 0});
  const auto is_masked = [&](StageId stage) { return hides_tiles(now(), stage); };
  skips_ = extent(first_.n) > shape_.columns && std::ranges::all_of(chain_.reductions, is_masked) &&
           std::ranges::all_of(chain_.seconds, is_masked);
}

/// With few rows, as in decoding, blocks take parts of them. A later kernel joins those, and does the rest.
void ChainWriter::share_long_rows() {
  constexpr int64_t fewest_tiles = 4;
  const int64_t blocks =
      writer_.extent(first_.stage, first_.batch) * divide_up(extent(first_.m), shape_.rows);
  const int64_t tiles = divide_up(extent(first_.n), shape_.columns);
  const int64_t parts = std::min(writer_.target.multiprocessors / blocks, tiles / fewest_tiles);
  if (parts < 3) return;
  const int64_t length = divide_up(tiles, parts) * shape_.columns;
  std::vector<StageId> sums = chain_.reductions;
  sums.insert(sums.end(), chain_.seconds.begin(), chain_.seconds.end());
  const auto factor_all = [&] {
    for (const StageId sum : sums)
      writer_.split_tile(sum, writer_.domain(sum).roots.back(), length, {"n_part", "n_in_part"},
                         cat("There are few rows, so about ", parts, " blocks share each."));
    for (const StageId sum : sums) {
      if (now().stages[sum].parts.front().partials.empty())
        writer_.rfactor(sum, writer_.domain(sum).loops.back(), "Each part is reduced on its own first.");
    }
  };
  if (!writer_.attempt(factor_all)) return;
  part_length_ = length;
  for (auto* list : {&chain_.reductions, &chain_.seconds}) {
    for (StageId& stage : *list) {
      const StageId part = now().tensors[now().stages[stage].parts.front().partials.front()].stage;
      for (ChainOperand& operand : operands_)
        operand.matmul = operand.matmul == stage ? part : operand.matmul;
      stage = part;
    }
  }
  chain_.rows.clear();
  chain_.results.clear();
}

}  // namespace fusescope::autoschedule
