#include "analysis/estimate/work.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>
#include <utility>

#include "analysis/estimate/footprint.h"
#include "base/rounding.h"
#include "kernel/shared_layout.h"
#include "kernel/walk.h"

namespace fusescope::estimate {
namespace {

constexpr double out_of_reach = std::numeric_limits<double>::infinity();
constexpr int64_t sampled_requests = 2000;

/// The most words of local arrays that are in scope together.
int64_t live_words(const ir::Program& program, const ir::Block& block) {
  int64_t own = 0;
  int64_t most = 0;
  for (const ir::Statement& statement : block) {
    if (const auto* allocate = statement.as<ir::Allocate>()) {
      const ir::Buffer& buffer = program.buffers[allocate->buffer];
      if (buffer.memory == Memory::Local && !buffer.reuses)
        own += divide_up(buffer.size.constant() * size_of(buffer.type), 4);
    }
    most = std::max(most, own);
    for (const ir::Block* inner : ir::blocks_of(statement))
      most = std::max(most, own + live_words(program, *inner));
  }
  return most;
}

RegisterUse guess_registers(const ir::Program& program, const ir::Kernel& kernel, int64_t threads,
                            const Target& target) {
  const int64_t wanted = std::max<int64_t>(32, 16 + live_words(program, kernel.body));
  const int64_t room =
      target.registers_per_multiprocessor / round_up(threads, 128) / std::max(kernel.resident_blocks, 1);
  return {static_cast<int>(std::min({wanted, room / 8 * 8, int64_t{255}}))};
}

/// An access's footprint as its scope widens: a block's request, each loop from the innermost, a wave of
/// blocks, and the grid.
struct Scopes {
  struct Scope {
    std::string name;    ///< The same for accesses that share it.
    double repeats = 1;  ///< How many of the scope before it it holds.
    double sectors = 0;
    double lines = 0;
  };
  const MemoryAccess* access = nullptr;
  double first_byte = 0;
  double lines_a_request = 1;
  std::vector<Scope> scopes;

  [[nodiscard]] const Scope& block() const { return scopes.end()[-3]; }
};

Scopes scopes_of(const MemoryAccess& access, double buffer_bytes, double wave_blocks) {
  const AccessPattern pattern(access);
  const int64_t threads = access.block[0] * access.block[1] * access.block[2];
  Scopes result{&access, pattern.first_byte(),
                pattern.pieces(pattern.of_threads(std::min<int64_t>(threads, warp_size)), line_bytes)};
  Strides strides = pattern.of_threads(threads);
  const auto widen = [&](const Strides& more) { strides.insert(strides.end(), more.begin(), more.end()); };
  const auto close = [&](std::string name, double repeats) {
    const auto pieces = [&](double grain) {
      return std::min(pattern.pieces(strides, grain), std::ceil(buffer_bytes / grain));
    };
    result.scopes.push_back({std::move(name), repeats, pieces(sector_bytes), pieces(line_bytes)});
  };
  widen(pattern.of_copies());
  close("", 1);
  for (size_t k = access.coordinates.size(); --k > warp_coordinate;) {
    const AccessCoordinate& loop = access.coordinates[k];
    const int64_t turns = loop.extent / loop.copies;
    if (turns == 1) continue;
    widen(pattern.of_coordinate(k, turns));
    close(loop.name + '/' + std::to_string(turns), static_cast<double>(turns));
  }
  const Strides of_block = strides;
  double before = 1;
  for (const double most : {wave_blocks, out_of_reach}) {
    strides = of_block;
    double blocks = 1;
    for (size_t k = 0; k < warp_coordinate; ++k) {
      const double count =
          std::min(static_cast<double>(access.coordinates[k].extent), std::ceil(most / blocks));
      widen(pattern.of_coordinate(k, static_cast<int64_t>(count)));
      blocks *= count;
    }
    close(most == wave_blocks ? " wave" : " grid", blocks / std::exchange(before, blocks));
  }
  return result;
}

class FlowFinder {
 public:
  FlowFinder(const KernelWork& kernel, std::vector<Scopes> all, const Target& target)
      : kernel_(kernel),
        all_(std::move(all)),
        together_(std::min(kernel.resident, std::ceil(kernel.blocks / target.multiprocessors))),
        wave_(std::min(kernel.blocks, kernel.resident * target.multiprocessors)) {}

  /// What all accesses touch in one repeat of the named scope.
  [[nodiscard]] double bytes_between(const std::string& name, bool in_l1) const {
    std::map<ir::BufferId, double> bytes;
    for (const Scopes& other : all_) {
      const auto scope =
          std::ranges::find(other.scopes.begin() + 1, other.scopes.end(), name, &Scopes::Scope::name);
      if (scope == other.scopes.end() || (in_l1 && other.access->writes)) continue;
      double& most = bytes[other.access->buffer];
      const double everything = other.scopes.back().lines;
      const double blocks = name == " grid" ? 1 : in_l1 ? together_ : wave_;
      most = std::max(most, std::min(scope[-1].lines * blocks, everything) * line_bytes);
    }
    double sum = 0;
    for (const auto& [buffer, each] : bytes) sum += each;
    return sum;
  }

  /// `since_last_kernel` is the distance to an earlier kernel's use of the buffer.
  [[nodiscard]] Flow flow_of(size_t which, double since_last_kernel) const {
    const Scopes& own = all_[which];
    const AccessCounts& counts = own.access->counts;
    Flow flow{.writes = own.access->writes,
              .requests = static_cast<double>(counts.requests),
              .sectors = static_cast<double>(counts.transactions),
              .spare_sectors = static_cast<double>(counts.excess()),
              .scatter = std::max(0.0, 1 - own.scopes[0].sectors / (4 * own.scopes[0].lines)) / 0.75};
    flow.lines = std::clamp(flow.requests * own.lines_a_request, flow.sectors / 4, flow.sectors);
    double repeats = 1;
    for (const Scopes::Scope& scope : own.scopes) repeats *= scope.repeats;
    double left = 1;
    const auto add = [&](double sectors, double l1_distance, double l2_distance) {
      left = std::min(left, sectors / flow.sectors);
      flow.reuses.push_back({left, l1_distance, l2_distance});
    };
    for (const Scopes::Scope& scope : own.scopes) {
      repeats /= scope.repeats;
      if (&scope == own.scopes.data()) {
        add(scope.sectors * repeats, scope.lines * line_bytes * together_, 0);
      } else if (&scope <= &own.block()) {
        add(scope.sectors * repeats, bytes_between(scope.name, true), bytes_between(scope.name, false));
      } else if (scope.name == " wave") {
        // Only a small buffer is shared by the blocks that happen to meet on a multiprocessor.
        add(own.scopes.back().sectors * wave_ / together_,
            own.scopes.back().lines * line_bytes + bytes_between(" wave", true), 0);
        add(scope.sectors * repeats, out_of_reach, 0);
      } else {
        add(scope.sectors, out_of_reach, bytes_between(scope.name, false));
      }
    }
    add_earlier_use(flow, which, since_last_kernel);
    return flow;
  }

  [[nodiscard]] size_t size() const { return all_.size(); }
  [[nodiscard]] const Scopes& operator[](size_t which) const { return all_[which]; }

 private:
  /// The same data, brought in by an earlier statement or kernel.
  void add_earlier_use(Flow& flow, size_t which, double since_last_kernel) const {
    const Scopes& own = all_[which];
    Reuse best{0, out_of_reach, flow.writes ? out_of_reach : since_last_kernel};
    for (const Scopes& other : std::span(all_).first(which)) {
      if (other.access->buffer != own.access->buffer || (flow.writes && !other.access->writes) ||
          2 * other.scopes.back().sectors < own.scopes.back().sectors ||
          2 * other.access->counts.ideal < own.scopes.back().sectors)
        continue;
      const auto is_same_loop = [](const AccessCoordinate& a, const AccessCoordinate& b) {
        return a.origin == b.origin;
      };
      const bool is_beside =
          std::ranges::equal(own.access->coordinates, other.access->coordinates, is_same_loop);
      const bool is_near = std::abs(own.first_byte - other.first_byte) <= line_bytes && !other.access->writes;
      if (is_near)
        best.l1_distance =
            std::min(best.l1_distance, is_beside ? flow.reuses[0].l1_distance : bytes_between(" wave", true));
      best.l2_distance = std::min(best.l2_distance, is_beside ? 0 : bytes_between(" wave", false));
    }
    flow.reuses.push_back(best);
  }

  const KernelWork& kernel_;
  std::vector<Scopes> all_;
  double together_;  ///< Blocks on a multiprocessor.
  double wave_;      ///< Blocks on the GPU.
};

/// Boxes pass L1 by. Each byte of their buffer is taken to cross between L2 and memory once.
Flow flow_of_boxes(const BoxTraffic& traffic, double blocks, double buffer_bytes, double since_last_kernel) {
  const double bytes = traffic.bytes * blocks;
  return {.writes = traffic.writes,
          .requests = traffic.boxes * blocks,
          .sectors = bytes / sector_bytes,
          .lines = bytes / line_bytes,
          .reuses = {{std::min(buffer_bytes / bytes, 1.0), out_of_reach, 0},
                     {0, out_of_reach, traffic.writes ? out_of_reach : since_last_kernel}}};
}

KernelWork launch_of(const ir::Program& program, const ir::Kernel& kernel, const SizeValues& sizes,
                     const Target& target, const RegisterUse* compiled) {
  const std::vector<int64_t> launch = evaluate(kernel.launch, sizes);
  const int64_t threads = launch[3] * launch[4] * launch[5];
  const RegisterUse used =
      compiled != nullptr ? *compiled : guess_registers(program, kernel, threads, target);
  const int64_t shared = evaluate(shared_layout(program, kernel).bytes, sizes);
  return {.blocks = static_cast<double>(launch[0]) * static_cast<double>(launch[1] * launch[2]),
          .warps = static_cast<double>(divide_up(threads, warp_size)),
          .resident = static_cast<double>(
              std::max(blocks_per_multiprocessor(target, threads, used.registers, shared), 1)),
          .shared_bytes = static_cast<double>(shared),
          .spill_bytes = static_cast<double>(used.spill_bytes),
          .warp = count_warp_work(program, kernel, sizes)};
}

}  // namespace

std::vector<KernelWork> count_work(const ir::Program& program, const SizeValues& sizes, const Target& target,
                                   std::span<const RegisterUse> compiled) {
  const std::vector<MemoryAccess> accesses = analyse_accesses(program, sizes, {.budget = sampled_requests});
  std::vector<KernelWork> kernels;
  double passed = 0;  // Bytes through L2 since the first kernel began.
  std::map<ir::BufferId, double> last_used;
  for (int k = 0; k < std::ssize(program.kernels); ++k) {
    KernelWork& kernel = kernels.emplace_back(
        launch_of(program, program.kernels[k], sizes, target, compiled.empty() ? nullptr : &compiled[k]));
    std::vector<Scopes> global;
    std::map<ir::BufferId, double> touched;
    for (const MemoryAccess& access : accesses) {
      if (access.kernel != k) continue;
      if (access.memory == Memory::Shared) {
        kernel.wavefronts += static_cast<double>(access.counts.transactions);
        kernel.bank_conflicts += static_cast<double>(access.counts.excess());
        continue;
      }
      const auto bytes =
          static_cast<double>(evaluate(program.buffers[access.buffer].size, sizes)) * access.element_bytes;
      global.push_back(scopes_of(access, bytes, kernel.resident * target.multiprocessors));
      touched[access.buffer] =
          std::max(touched[access.buffer], global.back().scopes.back().sectors * sector_bytes);
    }
    const FlowFinder finder(kernel, std::move(global), target);
    const auto since_use_of = [&](ir::BufferId buffer) {
      const auto earlier = last_used.find(buffer);
      return earlier == last_used.end() ? out_of_reach : passed - earlier->second;
    };
    for (size_t which = 0; which < finder.size(); ++which)
      kernel.flows.push_back(finder.flow_of(which, since_use_of(finder[which].access->buffer)));
    for (const auto& [id, traffic] : kernel.warp.boxes) {
      const ir::Buffer& buffer = program.buffers[id];
      touched[id] = static_cast<double>(evaluate(buffer.size, sizes)) * size_of(buffer.type);
      kernel.flows.push_back(flow_of_boxes(traffic, kernel.blocks, touched[id], since_use_of(id)));
    }
    kernel.wavefronts += kernel.warp.operand_bytes * kernel.warps * kernel.blocks / line_bytes;
    for (const auto& [buffer, bytes] : touched) last_used[buffer] = passed;
    for (const auto& [buffer, bytes] : touched) passed += bytes;
  }
  return kernels;
}

}  // namespace fusescope::estimate
