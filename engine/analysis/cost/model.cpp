#include "analysis/cost/model.h"

#include <algorithm>
#include <cmath>

#include "analysis/access/request.h"
#include "target/cards.h"

namespace fusescope::estimate {
namespace {

constexpr double schedulers = 4;
constexpr double special_cycles = 2;
/// L1 and shared memory are one store, which is this much larger than the most shared memory.
constexpr double least_l1_bytes = 28 * 1024;

/// Sums over the flows. A miss is a request that has to wait for the next level.
struct Moved {
  double requests = 0;
  double lines = 0;
  double load_lines = 0;
  double l1_misses = 0;
  double l2_misses = 0;
  double l2_sectors = 0;
  double l2_cycles = 0;
  double memory_sectors = 0;
  double memory_cost = 0;  ///< In sectors at the nominal rate.
};

/// The share of a flow that passes a cache.
double share_missing(const Flow& flow, double Reuse::* distance, double capacity, const Constants& with) {
  double missing = 0;
  double reached = 1;  // The chance that every nearer reuse was taken.
  double left = 1;
  for (const Reuse& reuse : flow.reuses) {
    const double hit = 1 / (1 + std::pow(reuse.*distance / capacity, with.cache_sharpness));
    if (&reuse == &flow.reuses.back()) return (missing + reached * left) * (1 - hit);
    if (reuse.left == left) continue;
    missing += std::max(reached - hit, 0.0) * left;
    reached = std::min(reached, hit);
    left = reuse.left;
  }
  return 1;
}

/// Stores to one sector that closely follow each other reach L2 as one, unless they span many lines.
double share_unjoined(const Flow& flow, const Constants& with) {
  const double chance =
      std::min(with.join_share, 1.0) / (1 + std::pow(flow.lines / flow.requests / with.join_lines, 4));
  return std::lerp(1.0, std::max(flow.joined, 1 / with.join_depth), chance);
}

Moved move_flows(const KernelWork& work, double l1_bytes, double l2_bytes, const Constants& with) {
  Moved moved;
  for (const Flow& flow : work.flows) {
    // Distances count whole lines, but L1 gives room only to the sectors that are used.
    const double l1_room = l1_bytes * std::lerp(1.0, line_bytes / sector_bytes, flow.scatter);
    const double past_l1 = flow.writes ? 1 : share_missing(flow, &Reuse::l1_distance, l1_room, with);
    const double past_l2 = std::min(past_l1, share_missing(flow, &Reuse::l2_distance, l2_bytes, with));
    moved.requests += flow.requests;
    moved.lines += flow.lines;
    const double sent = flow.writes && !flow.updates ? share_unjoined(flow, with) : past_l1;
    moved.l2_sectors += flow.sectors * sent;
    moved.l2_cycles += flow.lines * sent * with.l2_line_cycles;
    moved.memory_sectors += flow.sectors * past_l2;
    moved.memory_cost +=
        flow.sectors * past_l2 *
        ((flow.writes ? with.write_cost : with.read_cost) + flow.scatter * with.scatter_cost);
    if (flow.updates) {
      moved.memory_sectors += flow.sectors * past_l2;
      moved.memory_cost += flow.sectors * past_l2 * with.read_cost;
    }
    if (flow.writes) {
      const double rewritten = std::max(past_l2 - flow.reuses.end()[-2].left, 0.0);
      moved.memory_cost += flow.spare_sectors * rewritten * with.partial_cost;
      const double partial = std::max(flow.spare_sectors - flow.sectors * (1 - sent), 0.0);
      moved.l2_cycles += flow.sectors * sent * with.l2_write_cycles + partial * with.l2_partial_cycles;
    } else {
      moved.l2_cycles += flow.sectors * past_l1 * with.l2_read_cycles;
      moved.load_lines += flow.lines;
      moved.l1_misses += flow.requests * past_l1;
      moved.l2_misses += flow.requests * past_l2;
    }
  }
  return moved;
}

double instructions_of(const WarpWork& warp, const Constants& with) {
  const double unfused = warp.arithmetic - warp.fused - warp.widened;
  return with.warp_instructions + unfused * with.arithmetic_instructions +
         warp.fused * with.fused_instructions + warp.widened * with.widening_instructions +
         warp.special * with.special_instructions + warp.predicates * with.predicate_instructions +
         warp.indexing * with.indexing_instructions + warp.divisions * with.division_instructions +
         warp.branches * with.branch_instructions +
         (warp.accesses + warp.stack_accesses + warp.shuffles) * with.access_instructions;
}

double waits_of(const WarpWork& warp, const Constants& with) {
  return std::lerp(warp.fewest_waits, warp.most_waits, std::min(with.branch_waits, 1.0));
}

/// `wait_cycles` is for one batch of loads.
double lone_cycles(const WarpWork& warp, double wait_cycles, const Constants& with) {
  const double chained = (warp.chained + with.warp_instructions) / (warp.arithmetic + with.warp_instructions);
  return with.turnover_cycles +
         instructions_of(warp, with) * (with.instruction_cycles + chained * with.chain_cycles) +
         warp.carried * with.carry_cycles + waits_of(warp, with) * wait_cycles +
         warp.shuffles * with.shuffle_cycles + warp.barriers * with.barrier_cycles +
         warp.cluster_barriers * with.cluster_cycles + warp.arrivals * with.arrival_cycles;
}

double norm(std::initializer_list<double> times, double power) {
  const double longest = std::max(times);
  double sum = 0;
  for (const double time : times) sum += longest > 0 ? std::pow(time / longest, power) : 0;
  return longest * std::pow(sum, 1 / power);
}

}  // namespace

std::span<const NamedConstant> named_constants() {
#define FUSESCOPE_NAME_CONSTANT(name, value) NamedConstant{#name, &Constants::name},
  static constexpr std::array names = {FUSESCOPE_ESTIMATE_CONSTANTS(FUSESCOPE_NAME_CONSTANT)};
#undef FUSESCOPE_NAME_CONSTANT
  return names;
}

Card card_of(const Target& target) {
  const DataSheet& sheet = data_sheet(target);
  const double million_times_share = 1e6 * target.multiprocessors / sheet.multiprocessors;
  Card card{.target = &target,
            .bytes_per_us = sheet.gigabytes_per_second * 1e3,
            .cycles_per_us = sheet.megahertz,
            .l2_bytes = sheet.l2_megabytes * (1 << 20),
            .f32_operations_per_us = sheet.f32_teraflops * million_times_share,
            .tensor_operations_per_us = sheet.tensor_teraflops};
  for (double& rate : card.tensor_operations_per_us) rate *= million_times_share;
  for (const auto& [name, value] : target.calibration) {
    const auto known = std::ranges::find(named_constants(), name, &NamedConstant::name);
    if (known != named_constants().end()) card.constants.*known->member = value;
  }
  return card;
}

Prediction predict(const KernelWork& work, const Card& card, const Constants& constants) {
  const Constants& with = constants;
  const double multiprocessors = card.target->multiprocessors;
  const double busiest = std::ceil(work.blocks / multiprocessors);  // Its blocks.
  const double together = std::min(work.resident, busiest);
  const double warps = work.blocks * work.warps;
  const double l1_bytes = least_l1_bytes + static_cast<double>(card.target->shared_per_multiprocessor) -
                          together * work.shared_bytes;
  const Moved moved = move_flows(work, l1_bytes * with.l1_share, card.l2_bytes * with.l2_share, with);
  const WarpWork& warp = work.warp.average;
  const double spills =
      work.spill_bytes * std::pow(work.warp.most_trips, with.spill_repeats) + 4 * warp.stack_accesses;

  Prediction result{.memory_bytes = moved.memory_sectors * sector_bytes,
                    .l2_sectors = moved.l2_sectors,
                    .l1_passes = moved.lines + work.wavefronts,
                    .instructions = instructions_of(warp, with) * warps,
                    .waits = waits_of(work.warp.first, with)};
  result.arithmetic_floor_us = warp.arithmetic * work.blocks * work.threads / warp_size / schedulers /
                               multiprocessors / card.cycles_per_us;
  const double us_on_busiest = busiest / work.blocks / card.cycles_per_us;
  // Idle blocks run instructions, but make no requests.
  const double us_for_requests = std::max(us_on_busiest, 1 / work.working_blocks / card.cycles_per_us);
  const double memory = moved.memory_cost * sector_bytes / card.bytes_per_us;
  const double l2 = std::max(
      (moved.l2_cycles + spills * warps * with.l2_spill_cycles) / multiprocessors / card.cycles_per_us,
      moved.l2_sectors * with.port_cycles * us_for_requests);
  const double l1 = (moved.lines * with.l1_line_cycles + moved.requests * with.l1_request_cycles +
                     (work.wavefronts + (warp.shuffles + spills / 4) * warps) * with.wavefront_cycles) *
                    us_for_requests;
  const double issue =
      std::max(result.instructions / schedulers, warp.special * warps * special_cycles) * us_on_busiest;
  double tensor = 0;
  for (size_t width = 0; width < work.warp.tensor_operations.size(); ++width) {
    const double operations = work.warp.tensor_operations[width] * warps;
    if (operations == 0) continue;
    result.tensor_operations += operations;
    result.tensor_floor_us += operations / card.tensor_operations_per_us[width];
    tensor += operations * busiest / work.blocks * multiprocessors / card.tensor_operations_per_us[width];
  }
  tensor *= work.warp.operand_bytes > 0 ? with.wgmma_cost : with.mma_cost;
  const double starts = busiest * with.block_cycles / card.cycles_per_us;

  // Where few blocks have work, the sample of warps may hold none of them.
  const double batches = std::max({waits_of(warp, with) * warps, result.waits * work.warps, 1.0});
  const double wait = with.l1_wait_cycles + moved.load_lines / batches * with.line_wait_cycles +
                      std::min(moved.l1_misses / batches, 1.0) * with.l2_wait_cycles +
                      std::min(moved.l2_misses / batches, 1.0) * with.memory_wait_cycles;
  // With few blocks, none fills the time that another spends at its barriers and its ends.
  const double alone =
      1 + with.lone_block_cost / together *
              (work.warp.operand_bytes > 0 ? 0 : std::min(warp.barriers + warp.cluster_barriers, 1.0));
  const double latency =
      alone *
      (lone_cycles(work.warp.first, wait, with) + (busiest / together - 1) * lone_cycles(warp, wait, with)) /
      card.cycles_per_us;

  result.limits_us = {{Bottleneck::Memory, memory},
                      {Bottleneck::L2, l2},
                      {Bottleneck::L1, l1},
                      {Bottleneck::Instructions, issue},
                      {Bottleneck::Latency, latency},
                      {Bottleneck::Launch, starts + with.launch_us},
                      {Bottleneck::TensorCores, tensor}};
  result.time_us =
      with.launch_us + norm({norm({memory, l2, l1, issue, starts, tensor}, with.unit_sharpness), latency},
                            with.latency_sharpness);
  return result;
}

}  // namespace fusescope::estimate
