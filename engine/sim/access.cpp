#include "sim/access.h"

#include <algorithm>
#include <cstring>

#include "base/hash.h"
#include "sim/port.h"

namespace fusescope::sim {
namespace {

/// Calls `visit(element, lanes)` for the active lanes: once if they all address the same element.
template <class Visit>
void for_each_local_address(const Instruction& instruction, Warp& warp, bool writes, Visit visit) {
  const Array& array = *instruction.array;
  for (Mask rest = warp.active; rest != 0;) {
    const int lane = std::countr_zero(rest);
    const Mask lanes = instruction.a.is_uniform() ? rest : Mask{1} << lane;
    const int64_t element = warp.index(instruction.a, lane);
    if (!is_valid_address(array, element, instruction.number))
      fail_address({warp, lane, instruction, array, element, writes}, instruction.number);
    visit(element, lanes);
    rest &= ~lanes;
  }
}

template <class T>
void copy_lanes(T* to, const T* from, Mask lanes) {
  if (lanes == ~Mask{0}) {
    std::memcpy(to, from, warp_size * sizeof(T));
  } else {
    for_each_lane(lanes, [&](int lane) { to[lane] = from[lane]; });
  }
}

template <class T>
const Instruction* load_local(const Instruction& instruction, Warp& warp) {
  const Array& array = *instruction.array;
  for_each_local_address(instruction, warp, false, [&](int64_t first, Mask lanes) {
    for (int64_t at = 0; at < instruction.number; ++at) {
      const Mask missing = lanes & ~warp.at<Mask>(array.written)[first + at];
      if (missing != 0)
        fail_unwritten_local({warp, std::countr_zero(missing), instruction, array, first + at});
      copy_lanes(warp.at<T>(instruction.out) + (at * warp.width),
                 warp.at<T>(array.data) + ((first + at) * warp.width), lanes);
    }
  });
  return after(instruction);
}

template <class T>
const Instruction* store_local(const Instruction& instruction, Warp& warp) {
  const Array& array = *instruction.array;
  for_each_local_address(instruction, warp, true, [&](int64_t first, Mask lanes) {
    for (int64_t element = first; element < first + instruction.number; ++element) {
      copy_lanes(warp.at<T>(array.data) + (element * warp.width),
                 warp.at<T>(instruction.b.at) + ((element - first) * warp.width), lanes);
      warp.at<Mask>(array.written)[element] |= lanes;
      for (const Array* alias : array.aliases) {
        if (element < alias->size) warp.at<Mask>(alias->written)[element] &= ~lanes;
      }
    }
  });
  return after(instruction);
}

template <class T>
const Instruction* load_region(const Instruction& instruction, Warp& warp) {
  Port port(instruction, warp, *instruction.array, instruction.site);
  T* const out = warp.at<T>(instruction.out);
  for_each_lane(warp.active, [&](int lane) {
    const std::byte* const from = port.read(lane, warp.index(instruction.a, lane));
    for (int at = 0; at < instruction.number; ++at)
      std::memcpy(&out[(at * warp.width) + lane], from + (at * sizeof(T)), sizeof(T));
  });
  return after(instruction);
}

template <class T>
const Instruction* load_remote(const Instruction& instruction, Warp& warp) {
  Launch& launch = *warp.block->launch;
  const int64_t rank = warp.index(instruction.b, warp.begin);
  ensure(rank >= 0 && rank < std::ssize(launch.cluster), "a block outside the cluster is read");
  ThreadBlock& owner = *launch.cluster[rank];
  if (&owner != warp.block && !launch.remote_read) launch.remote_read = {&warp, &instruction, &owner};
  Port port(instruction, warp, *instruction.array, instruction.site, owner.warps.front());
  for_each_lane(warp.active, [&](int lane) {
    std::memcpy(warp.at<T>(instruction.out) + lane, port.read(lane, warp.index(instruction.a, lane)),
                sizeof(T));
  });
  return after(instruction);
}

template <class T>
const Instruction* store_region(const Instruction& instruction, Warp& warp) {
  Port port(instruction, warp, *instruction.array, instruction.site);
  const T* const values = warp.at<T>(instruction.b.at);
  for_each_lane(warp.active, [&](int lane) {
    std::byte* const to = port.write(lane, warp.index(instruction.a, lane), port.tag());
    for (int at = 0; at < instruction.number; ++at)
      std::memcpy(to + (at * sizeof(T)), &values[(at * warp.width) + lane], sizeof(T));
  });
  return after(instruction);
}

}  // namespace

Handler load_handler(const Array& array) {
  return by_size(array.element_bytes, [&]<class T>() -> Handler {
    return array.memory == Memory::Local ? &load_local<T> : &load_region<T>;
  });
}

Handler remote_load_handler(const Array& array) {
  return by_size(array.element_bytes, []<class T>() -> Handler { return &load_remote<T>; });
}

Handler store_handler(const Array& array) {
  return by_size(array.element_bytes, [&]<class T>() -> Handler {
    return array.memory == Memory::Local ? &store_local<T> : &store_region<T>;
  });
}

const Instruction* allocate_local(const Instruction& instruction, Warp& warp) {
  std::fill_n(warp.at<Mask>(instruction.array->written), instruction.array->size, 0);
  return after(instruction);
}

// Warps pass an Allocate at different times, so none may clear the buffer. Each works out the same new tag.
const Instruction* allocate_shared(const Instruction& instruction, Warp& warp) {
  Life& life = *warp.at<Life>(instruction.array->life);
  const uint32_t now = warp.block->clock.now;
  life.allocations = life.interval == now ? life.allocations + 1 : 0;
  life.interval = now;
  const uint64_t hash = hash_mix(hash_mix(now, life.allocations), instruction.array->buffer.value);
  life.tag = std::max(static_cast<uint32_t>(hash), in_flight_tag + 1);
  return after(instruction);
}

const Instruction* raise_status(const Instruction& instruction, Warp& warp) {
  for_each_lane(warp.active, [&](int lane) {
    if (const int32_t status = warp.at<int32_t>(instruction.b.at)[lane]) warp.block->raised.insert(status);
  });
  return after(instruction);
}

// The copy may happen at any time up to its wait, so it counts as an access at both ends.
const Instruction* start_async_copy(const Instruction& instruction, Warp& warp) {
  Port from(instruction, warp, *instruction.source, instruction.site + 1);
  Port to(instruction, warp, *instruction.array, instruction.site);
  for_each_lane(warp.active, [&](int lane) {
    const PendingCopy copy{.instruction = &instruction,
                           .lane = lane,
                           .group = warp.committed[lane],
                           .tag = to.tag(),
                           .target = warp.index(instruction.a, lane),
                           .source = warp.index(instruction.b, lane)};
    from.read(lane, copy.source);
    to.write(lane, copy.target, in_flight_tag);
    warp.copies.push_back(copy);
  });
  return after(instruction);
}

const Instruction* commit_async_copies(const Instruction& instruction, Warp& warp) {
  for_each_lane(warp.active, [&](int lane) { ++warp.committed[lane]; });
  return after(instruction);
}

const Instruction* await_async_copies(const Instruction& instruction, Warp& warp) {
  std::erase_if(warp.copies, [&](const PendingCopy& copy) {
    if ((warp.active >> copy.lane & 1) == 0 || copy.group + instruction.number >= warp.committed[copy.lane])
      return false;
    const Instruction& start = *copy.instruction;
    const std::byte* const from =
        Port(start, warp, *start.source, start.site + 1).read(copy.lane, copy.source);
    std::byte* const to =
        Port(start, warp, *start.array, start.site).write(copy.lane, copy.target, copy.tag, true);
    std::memcpy(to, from, static_cast<size_t>(start.number) * start.array->element_bytes);
    return true;
  });
  return after(instruction);
}

}  // namespace fusescope::sim
