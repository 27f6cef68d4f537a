#include "target/target.h"

#include <algorithm>
#include <vector>

#include "base/parallel.h"
#include "base/rounding.h"
#include "base/text.h"

namespace fusescope {
namespace {

/// From sm_80 on, the driver keeps this much of each block's shared memory for itself.
int64_t reserved_shared(int capability) { return capability >= 80 ? 1024 : 0; }

Target make_target(std::string name, int capability, std::string card, int multiprocessors, int threads,
                   int blocks, int64_t shared_kb) {
  return {.name = std::move(name),
          .capability = capability,
          .card = std::move(card),
          .multiprocessors = multiprocessors,
          .max_threads_per_multiprocessor = threads,
          .max_blocks_per_multiprocessor = blocks,
          .max_shared_per_block = shared_kb * 1024 - reserved_shared(capability),
          .shared_per_multiprocessor = shared_kb * 1024};
}

}  // namespace

std::span<const Target> known_targets() {
  // clang-format off
  static const std::vector<Target> targets = {
      //                          card                multiprocessors, and for each: threads, blocks, KB
      make_target("sm_75",   75, "T4",                40, 1024, 16,  64),
      make_target("sm_80",   80, "A100",             108, 2048, 32, 164),
      make_target("sm_86",   86, "RTX 3090",          82, 1536, 16, 100),
      make_target("sm_87",   87, "Jetson AGX Orin",   16, 1536, 16, 164),
      make_target("sm_89",   89, "RTX 4090",         128, 1536, 24, 100),
      make_target("sm_90",   90, "H100",             132, 2048, 32, 228),
      make_target("sm_90a",  90, "H100",             132, 2048, 32, 228),
      make_target("sm_100", 100, "B200",             148, 2048, 32, 228),
      make_target("sm_120", 120, "RTX 5090",         170, 1536, 24, 100),
  };
  // clang-format on
  return targets;
}

Result<Target> find_target(std::string_view name) {
  std::vector<std::string> names;
  for (const Target& target : known_targets()) {
    if (target.name == name) return target;
    names.push_back(target.name);
  }
  return std::unexpected(
      Diagnostic{.code = "unknown-architecture",
                 .message = cat("unknown architecture `", name, "`", did_you_mean(name, names)),
                 .notes = {cat("the architectures are ", join(names, ", "))}});
}

const Target& default_target() { return *std::ranges::find(known_targets(), "sm_90a", &Target::name); }

int blocks_per_multiprocessor(const Target& target, int64_t threads, int registers_per_thread,
                              int64_t shared_bytes) {
  if (threads < 1 || threads > target.max_threads_per_block) return 0;
  if (shared_bytes > target.max_shared_per_block) return 0;
  const int64_t warps = round_up(threads, warp_size) / warp_size;
  int64_t blocks = std::min<int64_t>(target.max_blocks_per_multiprocessor,
                                     target.max_threads_per_multiprocessor / warp_size / warps);
  if (registers_per_thread > 0) {
    // A warp takes its registers, 256 at a time, from one quarter of the register file.
    const int64_t per_warp = round_up(int64_t{registers_per_thread} * warp_size, 256);
    blocks = std::min(blocks, target.registers_per_multiprocessor / 4 / per_warp * 4 / warps);
  }
  const int64_t shared =
      round_up(shared_bytes + reserved_shared(target.capability), target.capability >= 80 ? 128 : 256);
  if (shared > 0) blocks = std::min(blocks, target.shared_per_multiprocessor / shared);
  return static_cast<int>(blocks);
}

double occupancy_of(const Target& target, int64_t threads, int blocks) {
  return static_cast<double>(blocks * round_up(threads, warp_size)) / target.max_threads_per_multiprocessor;
}

}  // namespace fusescope
