#include "sim/block.h"

#include <algorithm>

#include "sim/control.h"
#include "sim/intrinsics.h"
#include "sim/observer.h"

namespace fusescope::sim {
namespace {

/// Writes the three coordinates of a block, or of one lane's thread, into their registers.
void set_position(Warp& warp, const KernelCode& code, Parallel first, int lane, int64_t linear) {
  for (size_t at = index_of(first); at < index_of(first) + 3; ++at) {
    const Source position = code.position[at];
    warp.at<int64_t>(position.at)[lane & position.lanes] = linear % code.launch[at];
    linear /= code.launch[at];
  }
}

/// The barrier at which all the warps wait, or null if all have ended.
const Instruction* common_barrier(const ThreadBlock& block) {
  const auto waiter =
      std::ranges::find_if(block.warps, [](const Warp& warp) { return warp.waiting != nullptr; });
  if (waiter == block.warps.end()) return nullptr;
  for (const Warp& warp : block.warps) {
    if (warp.waiting != waiter->waiting)
      fail_barrier(*waiter, *waiter->waiting, warp.first_thread, warp.waiting);
  }
  return waiter->waiting;
}

void arrive(ThreadBlock& block, const Instruction& instruction) {
  Launch& launch = *block.launch;
  Clock& clock = block.clock;
  Warp& first = block.warps[0];
  const int64_t element = first.index(instruction.a, 0);
  if (element < 0 || element >= instruction.array->size)
    fail_address({first, 0, instruction, *instruction.array, element, true}, 1);

  Arrivals& arrivals = launch.arrivals[{instruction.array->buffer, element}];
  // Otherwise it could have been counted in the round before, in place of another block.
  if (!clock.follows(arrivals.completed_in)) fail_arrivals(launch, arrivals, element, &block);
  arrivals.expected = first.index(instruction.b, 0);
  arrivals.site = instruction.site;
  arrivals.ordered.push_back({clock.run_start, clock.now});
  arrivals.ordered.insert(arrivals.ordered.end(), clock.learnt.begin(), clock.learnt.end());
  const bool last = ++arrivals.count + launch.absent_partners == arrivals.expected;
  if (last) {
    clock.learn(std::exchange(arrivals.ordered, {}));
    arrivals.count = 0;
    arrivals.completed_in = clock.now;
  }
  for (Warp& warp : block.warps) *warp.at<int64_t>(instruction.out) = last ? 1 : 0;
}

/// Until each has ended, is at a barrier, or waits for an mbarrier on which no other warp can help.
void run_warps(ThreadBlock& block) {
  const auto phases = [&] {
    uint64_t sum = 0;
    for (const Mbarrier& one : block.mbarriers) sum += one.phases;
    for (const Warp& warp : block.warps) sum += warp.turns_passed;
    return sum;
  };
  for (bool may_go_on = true; may_go_on;) {
    const uint64_t before = phases();
    for (Warp& warp : block.warps) {
      if (warp.is_parked) continue;
      warp.stalled_at = nullptr;
      for (const Instruction* next = warp.next; next != nullptr;) next = next->run(*next, warp);
    }
    may_go_on = phases() != before && is_stalled(block);
  }
}

void let_go(std::span<Warp> warps) {
  for (Warp& warp : warps) warp.is_parked = false;
  if (warps.front().known.empty()) return;
  std::vector<Warp*> met;
  for (Warp& warp : warps) met.push_back(&warp);
  share_knowledge(met);
}

/// The warps that meet the waiting one, if those are not the whole block.
std::span<Warp> partial_members(ThreadBlock& block, const Warp& waiter) {
  if (!waiter.is_parked) return {};
  const auto kind = static_cast<Rendezvous>(waiter.waiting->number);
  if (kind != Rendezvous::SomeWarps && kind != Rendezvous::OwnGroup) return {};
  const size_t count = waiter.waiting->out / warp_size;
  const size_t first = kind == Rendezvous::OwnGroup ? waiter.first_thread / warp_size / count * count : 0;
  return std::span(block.warps).subspan(first, count);
}

/// Carries out a barrier that is only for some of the block's warps, if those have reached one.
bool pass_partial_barrier(ThreadBlock& block) {
  for (const Warp& waiter : block.warps) {
    const std::span<Warp> members = partial_members(block, waiter);
    if (members.empty() ||
        std::ranges::any_of(members, [](const Warp& warp) { return warp.stalled_at != nullptr; }))
      continue;
    const Instruction& barrier = *waiter.waiting;
    for (const Warp& warp : members) {
      if (warp.waiting != &barrier) fail_barrier(waiter, barrier, warp.first_thread, warp.waiting);
    }
    if (Observer* const observer = block.launch->code.observer) observer->gathered(block, &barrier);
    let_go(members);
    block.clock.tick();
    return true;
  }
  return false;
}

const Instruction* run_intervals(ThreadBlock& block) {
  const Launch& launch = *block.launch;
  while (true) {
    run_warps(block);
    if (launch.suspicion && launch.suspicion->shared) throw Halt{launch.suspicion->fault};
    if (!block.mbarriers.empty() && pass_partial_barrier(block)) continue;
    if (is_stalled(block) && launch.cluster.empty()) fail_stalled(block);
    if (is_stalled(block)) return nullptr;
    const Instruction* const barrier = common_barrier(block);
    if (launch.code.observer != nullptr) launch.code.observer->gathered(block, barrier);
    const auto is = [&](Rendezvous kind) {
      return barrier != nullptr && barrier->number == std::to_underlying(kind);
    };
    if (is(Rendezvous::Arrive)) arrive(block, *barrier);
    if (barrier == nullptr) check_tma_stores_done(block);
    let_go(block.warps);
    block.clock.tick();
    if (barrier == nullptr || is(Rendezvous::GridBarrier) || is(Rendezvous::ClusterBarrier)) return barrier;
  }
}

}  // namespace

std::unique_ptr<ThreadBlock> make_block(Launch& launch) {
  const KernelCode& code = launch.code;
  auto block = std::make_unique<ThreadBlock>(&launch);
  for (int first = 0; first < code.threads; first += warp_size) {
    const int lanes = std::min(code.threads - first, warp_size);
    Warp& warp = block->warps.emplace_back(block.get(), code.frame, first, code.width, code.marks.get());
    warp.present = ~Mask{0} >> (warp_size - lanes);
    for (int lane = 0; lane < lanes; ++lane) set_position(warp, code, Parallel::TIDx, lane, first + lane);
  }
  for (const RegionShape& shape : code.shared) {
    const int64_t cells = shape.bytes / shape.cell_bytes;
    Region& region =
        block->shared.emplace_back(Region{.storage = Zeros<std::byte>(shape.bytes),
                                          .cell_bytes = shape.cell_bytes,
                                          .cells = cells,
                                          .tags = Zeros<uint32_t>(cells),
                                          .shadow = Shadow(cells, code.kernel->cluster_blocks() == 1),
                                          .watched = true});
    region.data = &region.storage[0];
    region.shadow.remember_reads(false);
    if (shape.is_loaded_by_tma) region.fills = Zeros<uint32_t>(cells);
  }
  return block;
}

void reset_block(ThreadBlock& block, int64_t id) {
  const KernelCode& code = block.launch->code;
  block.launch->machine.started_blocks.advance();
  block.id = id;
  block.first_interval = block.clock.now;
  if (code.observer != nullptr) block.reached.assign(code.threads, nullptr);
  for (Warp& warp : block.warps) {
    set_position(warp, code, Parallel::BIDx, 0, id);
    warp.activate(warp.present);
    warp.next = code.instructions.data();
    warp.copies.clear();
    warp.mmas.clear();
    warp.turns_taken = warp.turns_passed = 0;
    warp.may_start_wgmmas = false;
  }
  if (code.mbarriers > 0) reset_mbarriers(block);
}

const Instruction* run_phase(ThreadBlock& block, std::vector<IntervalRange> known) {
  Launch& launch = *block.launch;
  if (launch.machine.options.progress.cancelled()) throw Halt{cancelled()};
  block.clock.run_start = block.clock.now;
  block.clock.learnt = std::move(known);
  if (!launch.parallel) launch.runs.emplace_back(block.clock.now, block.id);
  return resume_phase(block);
}

const Instruction* resume_phase(ThreadBlock& block) try {
  return run_intervals(block);
} catch (const Halt& halt) {
  if (Observer* const observer = block.launch->code.observer) observer->halted(block, halt);
  throw;
}

bool is_stalled(const ThreadBlock& block) {
  return std::ranges::any_of(block.warps, [](const Warp& warp) { return warp.stalled_at != nullptr; });
}

void fail_stalled(const ThreadBlock& block) {
  const Warp& warp =
      *std::ranges::find_if(block.warps, [](const Warp& one) { return one.stalled_at != nullptr; });
  if (warp.stalled_at->operation->arrays.empty())
    fail_operation(warp, *warp.stalled_at, "deadlock", "waits for its turn",
                   ", which no warpgroup will pass on");
  fail_operation(warp, *warp.stalled_at, "deadlock", "waits for an mbarrier",
                 ", whose phase no warp will ever end");
}

}  // namespace fusescope::sim
