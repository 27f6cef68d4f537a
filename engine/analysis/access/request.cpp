#include "analysis/access/request.h"

#include <algorithm>
#include <bit>
#include <span>

namespace fusescope {
namespace {

constexpr int wavefront_bytes = bank_count * bank_bytes;

int64_t piece_of(int64_t address, int piece_bytes) {
  return address >> std::countr_zero(static_cast<unsigned>(piece_bytes));
}

RequestCost sector_cost(const WarpRequest& request) {
  PerLane<int64_t> keys;  // An address above its lane's number, so that one sort orders both.
  size_t count = 0;
  for (int lane = 0; lane < warp_size; ++lane) {
    if (request.has(lane)) keys[count++] = request.address[lane] * warp_size + lane;
  }
  const std::span used(keys.data(), count);
  if (!std::ranges::is_sorted(used)) std::ranges::sort(used);
  RequestCost cost;
  int distinct = 0;
  for (size_t k = 0; k < count; ++k) {
    const auto differs = [&](int bytes) {
      return k == 0 || piece_of(keys[k], bytes * warp_size) != piece_of(keys[k - 1], bytes * warp_size);
    };
    distinct += differs(1) ? 1 : 0;
    cost.transactions += differs(sector_bytes) ? 1 : 0;
    cost.served_by[keys[k] & (warp_size - 1)] = cost.transactions - 1;
  }
  cost.ideal = (distinct * request.bytes + sector_bytes - 1) / sector_bytes;
  return cost;
}

/// Accesses are aligned, so two of one width take either the same banks or none in common.
RequestCost wavefront_cost(const WarpRequest& request) {
  const int piece_bytes = std::max(request.bytes, bank_bytes);
  const int group = lanes_in_a_group(request);
  RequestCost cost;
  for (int first = 0; first < warp_size; first += group) {
    std::array<PerLane<int64_t>, bank_count> queues;
    std::array<uint8_t, bank_count> lengths = {};
    int longest = 0;
    for (int lane = first; lane < first + group; ++lane) {
      if (!request.has(lane)) continue;
      const int64_t piece = piece_of(request.address[lane], piece_bytes);
      const size_t bank = piece & (wavefront_bytes / piece_bytes - 1);
      int turn = 0;
      while (turn < lengths[bank] && queues[bank][turn] != piece) ++turn;
      if (turn == lengths[bank]) queues[bank][lengths[bank]++] = piece;
      longest = std::max(longest, turn + 1);
      cost.served_by[lane] = cost.transactions + turn;
    }
    cost.transactions += longest;
    cost.ideal += longest > 0 ? 1 : 0;
  }
  return cost;
}

bool partners_agree(const WarpRequest& request, int distance) {
  for (int lane = 0; lane < warp_size; ++lane) {
    const int partner = lane ^ distance;
    if (request.has(lane) && request.has(partner) && request.address[lane] != request.address[partner])
      return false;
  }
  return true;
}

}  // namespace

int lanes_in_a_group(const WarpRequest& request) {
  if (request.bytes <= bank_bytes) return warp_size;
  const bool in_pairs = !request.writes && (partners_agree(request, 1) || partners_agree(request, 2));
  return wavefront_bytes / request.bytes * (in_pairs ? 2 : 1);
}

RequestCost cost_of(const WarpRequest& request) {
  return request.memory == Memory::Shared ? wavefront_cost(request) : sector_cost(request);
}

}  // namespace fusescope
