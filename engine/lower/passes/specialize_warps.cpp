#include "lower/passes/specialize_warps.h"

#include <algorithm>
#include <ranges>
#include <set>
#include <utility>

#include "lower/passes/deal_out_iterations.h"
#include "lower/positions.h"
#include "lower/rewriting.h"

namespace fusescope::lowering {
namespace {

constexpr int producer_registers = 40;
constexpr int most_consumer_registers = 232;

bool is_load(const ir::Statement& statement) {
  const auto* intrinsic = statement.as<ir::Intrinsic>();
  return intrinsic != nullptr && traits_of(*intrinsic).is_producers;
}

/// The symbols that say where the loads go, and how many there are.
SymbolFilter symbols_of_loads(const ir::Block& block) {
  std::vector<Expr> mentioned;
  const auto add = [&](const ir::Statement& statement) {
    ir::for_each_expr(statement, [&](const Expr& expr) {
      std::ranges::move(symbols_in(expr), std::back_inserter(mentioned));
    });
  };
  std::vector<const ir::Statement*> definitions;
  ir::for_each_statement(block, [&](const ir::Statement& statement) {
    const auto* loop = statement.as<ir::For>();
    if (is_load(statement) || (loop != nullptr && ir::contains<ir::TmaLoad>(loop->body))) add(statement);
    if (statement.as<ir::Let>() != nullptr) definitions.push_back(&statement);
  });
  for (const ir::Statement* definition : std::views::reverse(definitions)) {
    if (is_one_of(mentioned)(definition->as<ir::Let>()->symbol.symbol())) add(*definition);
  }
  return is_one_of(mentioned);
}

/// Both roles find the bounds of a skipped loop, and count its turns.
ir::Block part_of(const ir::Program& program, ir::Block block, bool loads) {
  const SymbolFilter is_needed = symbols_of_loads(block);
  const auto defines_needed = [&](const ir::Statement& statement) {
    const auto* let = statement.as<ir::Let>();
    return let != nullptr && is_needed(let->symbol.symbol());
  };
  std::set<ir::BufferId> counters;
  ir::for_each_statement(block, [&](const ir::Statement& statement) {
    if (!defines_needed(statement)) return;
    ir::for_each_access(statement, [&](const ir::Access& access) {
      if (program.buffers[access.buffer].memory == Memory::Local) counters.insert(access.buffer);
    });
  });
  replace_statements(block, [&](ir::Statement& statement, ir::Block&) {
    const auto* allocate = statement.as<ir::Allocate>();
    bool is_for_both =
        defines_needed(statement) || (allocate != nullptr && counters.contains(allocate->buffer));
    ir::for_each_access(statement,
                        [&](const ir::Access& access) { is_for_both |= counters.contains(access.buffer); });
    return ir::blocks_of(statement).empty() && !is_for_both && is_load(statement) != loads;
  });
  prune(block);
  return block;
}

/// The registers that the loading warps do not need go to the others, if those would otherwise be short.
void move_registers(ir::Kernel& kernel, const ProducerWarps& warps, ir::Block& consumer,
                    ir::Block& producer) {
  if (warps.movable_registers == 0 || !kernel.launch[index_of(Parallel::TIDx)].is(warpgroup_threads)) return;
  const int blocks = warps.resident_blocks;
  const int groups = static_cast<int>(kernel.launch[index_of(Parallel::TIDy)].constant());
  const int even = warps.movable_registers / (blocks * groups * warpgroup_threads) / 8 * 8;
  const int raised =
      std::min(most_consumer_registers, (even * groups - producer_registers) / (groups - 1) / 8 * 8);
  if (raised <= even) return;
  kernel.resident_blocks = blocks;
  consumer.insert(consumer.begin(), {ir::RaiseRegisters{raised}, warps.origin});
  producer.insert(producer.begin(), {ir::LowerRegisters{producer_registers}, warps.origin});
}

void split_roles(ir::Program& program, const ProducerWarps& warps, ir::Block& work, int threads) {
  ir::Kernel& kernel = program.kernels[warps.kernel];
  const Origin& origin = warps.origin;
  ir::Block consumer = part_of(program, work, false);
  replace_statements(consumer, [&](ir::Statement& statement, ir::Block&) {
    if (auto* barrier = statement.as<ir::Barrier>()) barrier->threads = threads;
    return false;
  });
  ir::Block producer;
  append_if(producer, {equal(launch_index(kernel, Parallel::TIDx), 0), {Why::IssuesTma, origin}},
            part_of(program, std::move(work), true), {}, origin);
  Expr& rows = kernel.launch[index_of(Parallel::TIDy)];
  const bool is_dealt = !warps.dealt_loop.is_constant();
  rows = (is_dealt ? pingpong_groups : rows) + 1;
  if (is_dealt)
    deal_out_iterations(program, consumer, warps.dealt_loop, launch_index(kernel, Parallel::TIDy),
                        warps.dealt_origin);
  move_registers(kernel, warps, consumer, producer);
  work.clear();
  append_if(work, {less(launch_index(kernel, Parallel::TIDy), rows - 1), {Why::WarpRoles, origin}},
            std::move(consumer), std::move(producer), origin);
}

/// Sets the mbarriers up before any warp, or any block that fills the same tiles, uses them.
void open_tma_pipelines(Code& code, std::span<const TmaPipeline> pipelines, int number, int warps) {
  const ir::Kernel& kernel = code.program().kernels[number];
  const ir::Predicate is_first(equal(position_in(kernel, Dimensions::threads()).index, 0),
                               {Why::SetsUpMbarriers, code.origin()});
  ir::Barrier barrier;
  code.when(is_first, [&](Code& first) {
    for (const TmaPipeline& pipeline : pipelines) {
      if (pipeline.kernel != number) continue;
      const int blocks = pipeline.multicast ? kernel.cluster_blocks() : 1;
      first.repeat("stage", pipeline.depth, Parallel::Unroll, [&](Code& one, const Expr& stage) {
        one.add(ir::InitMbarrier{{pipeline.full_barriers, stage}, 1});
        one.add(ir::InitMbarrier{{pipeline.empty_barriers, stage}, warps * blocks});
      });
      barrier.orders.insert(barrier.orders.end(), {pipeline.full_barriers, pipeline.empty_barriers});
      if (pipeline.multicast) barrier.scope = ir::Sharing::Cluster;
    }
  });
  code.add(std::move(barrier));
}

}  // namespace

ir::Program specialize_warps(ir::Program program, std::span<const TmaPipeline> pipelines,
                             std::span<const ProducerWarps> producers) {
  for (int number = 0; std::cmp_less(number, program.kernels.size()); ++number) {
    const auto pipeline = std::ranges::find(pipelines, number, &TmaPipeline::kernel);
    if (pipeline == pipelines.end()) continue;
    ir::Kernel& kernel = program.kernels[number];
    ir::Block work;
    for (ir::Statement& statement : std::exchange(kernel.body, {})) {
      const auto* allocate = statement.as<ir::Allocate>();
      const ir::TmaUse use =
          allocate != nullptr ? program.buffers[allocate->buffer].tma_use : ir::TmaUse::None;
      (use == ir::TmaUse::Filled || use == ir::TmaUse::Mbarriers ? kernel.body : work)
          .push_back(std::move(statement));
    }
    const int threads = static_cast<int>(product(std::span(kernel.launch).last(3)).constant());
    const auto warps = std::ranges::find(producers, number, &ProducerWarps::kernel);
    if (warps != producers.end()) split_roles(program, *warps, work, threads);
    Code code(program, kernel.body, pipeline->origin);
    open_tma_pipelines(code, pipelines, number, threads / warp_size);
    ir::Statement opening = kernel.body.back();
    std::ranges::move(work, std::back_inserter(kernel.body));
    // No block may end while another can still release its stages.
    if (opening.as<ir::Barrier>()->scope == ir::Sharing::Cluster) kernel.body.push_back(std::move(opening));
  }
  return program;
}

}  // namespace fusescope::lowering
