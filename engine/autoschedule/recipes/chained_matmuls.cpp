// The recipes for a matmul with the reductions and matmuls that follow it.
#include <algorithm>

#include "autoschedule/recipes/chain_writer.h"
#include "autoschedule/recipes/recipes.h"

namespace fusescope::autoschedule {
namespace {

std::vector<StageId> schedule_chain(StepWriter& writer, StageId lead, const Table<StageId, bool>& open,
                                    bool uses_wgmma) {
  std::optional<MatmulChain> chain = chain_from(writer, lead);
  const auto is_free = [&](StageId stage) {
    return writer.now().stages[stage].placement.folded || open[stage];
  };
  if (!chain || !walks_along_rows(writer, *chain) || needs_finished_rows(writer.now(), *chain) ||
      !std::ranges::all_of(chain->all(), is_free))
    return {};
  return ChainWriter(writer, *std::move(chain), uses_wgmma).write();
}

}  // namespace

Matmul chained_matmul(const StepWriter& writer, StageId stage) {
  const Domain& domain = writer.domain(stage);
  const std::span<const AxisId> last = std::span(domain.roots).last(3);
  Matmul matmul{.stage = stage,
                .m = last[0],
                .n = last[1],
                .k = last[2],
                .type = writer.now().stages[stage].parts.front().op.promoted};
  std::copy_if(domain.roots.begin(), domain.roots.end() - 3, std::back_inserter(matmul.batch),
               [&](AxisId root) { return !domain.axes[root].unit; });
  return matmul;
}

std::vector<StageId> ChainWriter::write() && {
  choose_stored();
  list_operands();
  choose_shape();
  share_long_rows();
  lay_out_tiles();
  share_loops();
  for (const StageId first : chain_.firsts) tensorize(first);
  give_lanes(first_.stage, {&chain_.tiles, &chain_.reductions, &chain_.rows});
  for (const StageId second : chain_.seconds) {
    tensorize(second);
    give_lanes(second, {&results_of_[second]});
  }
  if (!skips_ && extent(first_.n) % shape_.columns != 0) {
    for (const StageId reduction : chain_.reductions) unroll_in_threads(writer_, reduction);
  }
  std::vector<StageId> stages = chain_.all();
  if (uses_wgmma_) load_by_tma(stages);
  if (!uses_wgmma_) load_by_threads(stages);
  if (skips_) {
    const StageId sum = chain_.seconds.empty() ? chain_.reductions.front() : chain_.seconds.front();
    writer_.add(steps::Skip{writer_.name(sum), writer_.loop(sum, writer_.domain(sum).loops[outer_loops_])},
                "Tiles that the mask hides are left out, and only those that it cuts test it.");
  }
  if (uses_wgmma_) overlap();
  return stages;
}

std::vector<StageId> schedule_hopper_chain(StepWriter& writer, StageId lead,
                                           const Table<StageId, bool>& open) {
  return has_wgmma(writer.target) ? schedule_chain(writer, lead, open, true) : std::vector<StageId>();
}

std::vector<StageId> schedule_warp_chain(StepWriter& writer, StageId lead, const Table<StageId, bool>& open) {
  return writer.target.has_async_copies() ? schedule_chain(writer, lead, open, false)
                                          : std::vector<StageId>();
}

}  // namespace fusescope::autoschedule
