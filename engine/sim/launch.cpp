#include "sim/launch.h"

#include <algorithm>
#include <atomic>

#include "base/hash.h"
#include "base/rounding.h"
#include "base/threads.h"
#include "sim/block.h"
#include "sim/mbarriers.h"
#include "sim/observer.h"

namespace fusescope::sim {
namespace {

using Blocks = std::vector<std::unique_ptr<ThreadBlock>>;

/// The block that runs at this position: the seed picks where to start, and the direction.
int64_t block_at(const Launch& launch, int64_t position) {
  if (launch.code.observer != nullptr) return launch.code.observer->block_at(launch.code, position);
  const uint64_t seed = launch.machine.options.seed;
  const int64_t blocks = launch.block_count();
  const auto start = static_cast<int64_t>(seed == 0 ? 0 : hash_mix(seed, 0) % blocks);
  const int64_t turned = (start + (seed % 2 == 0 ? position : blocks - position)) % blocks;
  return launch.sample.empty() ? turned : launch.sample[turned];
}

void end_phase(Launch& launch) {
  if (launch.suspicion) throw Halt{launch.suspicion->fault};
  launch.runs.clear();
}

Blocks run_in_turn(Launch& launch) {
  Blocks blocks;
  ThreadBlock& block = *blocks.emplace_back(make_block(launch));
  block.clock.now = block.clock.phase_start = launch.machine.next_interval;
  for (int64_t position = 0; position < launch.block_count(); ++position) {
    reset_block(block, block_at(launch, position));
    run_phase(block);
  }
  launch.machine.next_interval = block.clock.now;
  end_phase(launch);
  return blocks;
}

/// With grid barriers, every block keeps its state from one phase to the next.
Blocks run_resident(Launch& launch) {
  uint32_t& next_interval = launch.machine.next_interval;
  Blocks blocks;
  for (const Instruction* barrier = nullptr; blocks.empty() || barrier != nullptr; end_phase(launch)) {
    const uint32_t phase_start = next_interval;
    for (int64_t position = 0; position < launch.block_count(); ++position) {
      const bool fresh = position == std::ssize(blocks);
      ThreadBlock& block = *(fresh ? blocks.emplace_back(make_block(launch)) : blocks[position]);
      block.clock.phase_start = phase_start;
      block.clock.now = next_interval;
      if (fresh) reset_block(block, block_at(launch, position));
      const Instruction* const reached = run_phase(block);
      next_interval = block.clock.now;
      if (position == 0) barrier = reached;
      if (reached == barrier) continue;
      if (barrier != nullptr) fail_grid_barrier(*blocks[0], block);
      fail_grid_barrier(block, *blocks[0]);
    }
  }
  return blocks;
}

/// The blocks of the cluster that `member` is in, by rank.
std::vector<int64_t> cluster_of(const KernelCode& code, int64_t member) {
  std::vector<int64_t> ids{member};
  int64_t stride = 1;
  for (size_t axis = 0; axis < code.kernel->cluster.size(); stride *= code.launch[axis++]) {
    if (code.kernel->cluster[axis] == 1) continue;
    const std::vector<int64_t> inner = std::exchange(ids, {});
    for (int64_t place = 0; place < code.launch[axis]; ++place) {
      for (const int64_t id : inner) ids.push_back(id + (place - id / stride % code.launch[axis]) * stride);
    }
  }
  return ids;
}

/// Takes a cluster's blocks to their next cluster barrier, where they wait for each other's mbarriers on the
/// way. They then number their intervals in turn, by rank. Returns the barrier that each has reached.
std::vector<const Instruction*> run_interleaved(Launch& launch, const Blocks& blocks, const Clock& common) {
  uint32_t& next_interval = launch.machine.next_interval;
  const auto size = static_cast<uint32_t>(blocks.size());
  std::vector<const Instruction*> reached;
  uint64_t phases = launch.ended_phases;
  for (const auto& block : blocks) {
    block->clock.now = (next_interval + size - 1) / size * size + block->rank;
    block->clock.stride = size;
    reached.push_back(run_phase(*block, common.learnt));
  }
  const auto stalls = [](const auto& block) { return is_stalled(*block); };
  while (std::ranges::any_of(blocks, stalls)) {
    if (std::exchange(phases, launch.ended_phases) == launch.ended_phases)
      fail_stalled(**std::ranges::find_if(blocks, stalls));
    for (const auto& block : blocks) {
      if (stalls(block)) reached[block->rank] = resume_phase(*block);
    }
  }
  std::vector<Warp*> warps;
  for (const auto& block : blocks) {
    next_interval = std::max(next_interval, block->clock.now + 1);
    for (Warp& warp : block->warps) warps.push_back(&warp);
  }
  share_knowledge(warps);
  return reached;
}

std::vector<const Instruction*> run_by_rank(Launch& launch, const Blocks& blocks, const Clock& common) {
  std::vector<const Instruction*> reached;
  for (const auto& block : blocks) {
    block->clock.now = launch.machine.next_interval;
    reached.push_back(run_phase(*block, common.learnt));
    launch.machine.next_interval = block->clock.now;
  }
  return reached;
}

/// Its blocks take turns from one cluster barrier to the next, which tells each all that the others know.
void run_cluster(Launch& launch, const Blocks& blocks) {
  uint32_t& next_interval = launch.machine.next_interval;
  Clock common;
  for (;; launch.remote_read.reset()) {
    const uint32_t start = next_interval;
    const std::vector<const Instruction*> reached =
        (launch.code.mbarriers > 0 ? run_interleaved : run_by_rank)(launch, blocks, common);
    const Instruction* const barrier = reached.front();
    for (const auto& block : blocks) {
      if (reached[block->rank] == barrier) continue;
      if (barrier != nullptr) fail_grid_barrier(*blocks[0], *block);
      fail_grid_barrier(*block, *blocks[0]);
    }
    if (barrier == nullptr) break;
    common.learn({{start, next_interval - 1}});
    for (const auto& block : blocks) common.learn(block->clock.learnt);
  }
  if (launch.remote_read) fail_block_ended(*launch.remote_read);
}

Blocks run_clusters(Launch& launch) {
  const uint32_t phase_start = launch.machine.next_interval;
  std::set<int64_t> done;
  std::set<int64_t> raised;
  Blocks blocks;
  for (int64_t position = 0; position < launch.block_count(); ++position) {
    const int64_t member = block_at(launch, position);
    if (done.erase(member) > 0) continue;
    blocks.clear();
    launch.cluster.clear();
    for (const int64_t id : cluster_of(launch.code, member)) {
      ThreadBlock& block = *blocks.emplace_back(make_block(launch));
      block.clock = {.phase_start = phase_start, .now = launch.machine.next_interval};
      block.rank = static_cast<int>(launch.cluster.size());
      reset_block(block, id);
      launch.cluster.push_back(&block);
      if (id != member) done.insert(id);
    }
    run_cluster(launch, blocks);
    for (const auto& block : blocks) raised.merge(block->raised);
  }
  end_phase(launch);
  blocks.front()->raised = std::move(raised);
  return blocks;
}

/// Empty if anything went wrong. Which fault is met first depends on timing here, so none is reported.
Blocks run_side_by_side(Launch& launch, int host_threads) {
  uint32_t& next_interval = launch.machine.next_interval;
  Blocks blocks;
  for (int at = 0; at < host_threads; ++at) {
    blocks.emplace_back(make_block(launch))->clock = {.phase_start = next_interval,
                                                      .now = next_interval + at,
                                                      .stride = static_cast<uint32_t>(host_threads)};
  }
  const int64_t count = launch.block_count();
  const int64_t batch = std::max<int64_t>(count / (int64_t{64} * host_threads), 1);
  std::atomic<bool> failed = false;
  parallel_for(divide_up(count, batch), host_threads, [&](int64_t part, int thread) {
    try {
      for (int64_t at = part * batch; at < std::min((part + 1) * batch, count) && !failed; ++at) {
        reset_block(*blocks[thread], block_at(launch, at));
        run_phase(*blocks[thread]);
      }
    } catch (...) {
      failed = true;
    }
  });
  for (const auto& block : blocks) next_interval = std::max(next_interval, block->clock.now + 1);
  return failed ? Blocks() : std::move(blocks);
}

/// Then no block sees what another does, and running the kernel twice does no harm.
bool are_blocks_independent(const KernelCode& code) {
  return !code.arrives && !code.has_grid_barrier && std::ranges::none_of(code.global, [](const auto& use) {
    return use.second.read && use.second.written;
  });
}

}  // namespace

void launch_kernel(const KernelCode& code, const BlockSample& sample, Machine& machine, int host_threads) {
  for (const auto& [id, use] : code.global) {
    Region& region = machine.global[id];
    region.watched = use.written && code.blocks * code.threads > 1;
    if (region.watched && use.read)
      region.shadow.remember_reads(code.arrives || code.kernel->cluster_blocks() > 1);
  }

  Launch launch{machine, code, sample.blocks, sample.absent_partners};
  Blocks blocks;
  host_threads = static_cast<int>(std::min<int64_t>(host_threads, launch.block_count()));
  if (code.kernel->cluster_blocks() > 1) {
    ensure(!code.has_grid_barrier, "a kernel has both clusters and a grid barrier");
    blocks = run_clusters(launch);
  } else if (host_threads > 1 && code.observer == nullptr && are_blocks_independent(code)) {
    launch.parallel = true;
    blocks = run_side_by_side(launch, host_threads);
    launch.parallel = false;
  }
  if (blocks.empty()) blocks = code.has_grid_barrier ? run_resident(launch) : run_in_turn(launch);

  for (const auto& [id, use] : code.global) machine.global[id].shadow.forget_reads();
  for (const auto& [counter, arrivals] : launch.arrivals) {
    if (arrivals.count != 0) fail_arrivals(launch, arrivals, counter.second, nullptr);
  }
  std::set<int64_t> raised;
  for (const auto& block : blocks) raised.merge(block->raised);
  if (!raised.empty()) throw Halt{machine.program.reports.at(*raised.begin() - 1)};
}

}  // namespace fusescope::sim
