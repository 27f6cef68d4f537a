// The state of a simulation: the whole run, one launch, one block, one warp.
#pragma once
#include <bit>
#include <map>
#include <optional>
#include <set>
#include <vector>

#include "sim/code.h"
#include "sim/shadow.h"
#include "sim/simulate.h"
#include "sim/supplied.h"

namespace fusescope::sim {

/// Thrown to end the simulation.
struct Halt {
  Diagnostic why;
  std::vector<const ir::Statement*> statements;  ///< Those that it names, each followed by its caller.
  int thread = -1;                               ///< The one that met it, within its block, if any.
  int64_t block = -1;
};

/// Cells that TMA may still be reading.
struct PendingTmaStore {
  int64_t first = 0;
  int64_t end = 0;
  Access store;
  bool committed = false;
};

/// How much of each warp's run, and how many phases of each mbarrier, are known to have come before. A
/// warp's run is cut into epochs wherever it lets others know. Only kernels with mbarriers keep these.
using Knowledge = std::vector<uint32_t>;

/// Something that a warp did, or a phase of an mbarrier: `knowledge[who] >= when` follows it.
struct Event {
  uint32_t who = 0;
  uint32_t when = 0;
  uint32_t site = 0;
};

struct Mbarrier {
  int arrivals = 0;  ///< For each phase; 0 until it is set up.
  int missing = 0;
  int64_t bytes = 0;    ///< Expected, and yet to come.
  uint32_t phases = 0;  ///< That have ended.
  Event set_up;
  Knowledge gathered;  ///< From the arrivals so far.
  Knowledge ended;     ///< As of the end of the last phase.
};

/// One box in shared memory.
struct Fill {
  Event landing;
  std::vector<Event> reads;  ///< The last of each warp.
  int running_wgmmas = 0;    ///< The wgmmas that still read it.
  uint32_t wgmma_site = 0;
};

/// The bytes of a shared or global buffer, and of those that reuse it.
struct Region {
  std::byte* data = nullptr;
  Zeros<std::byte> storage;  ///< Unless the bytes are the caller's.
  int cell_bytes = 0;
  int64_t cells = 0;
  /// For each cell, whose data it holds: a shared buffer's `Life::tag`, or a global one's `tag_of`.
  /// Absent where everything is written from the start.
  Zeros<uint32_t> tags;
  Shadow shadow;
  bool watched = false;   ///< The present kernel writes it, so accesses can race.
  Zeros<uint32_t> fills;  ///< Where boxes fill it: for each cell, its place in `ThreadBlock::fills`, from 1.
  std::vector<PendingTmaStore> outgoing;
  std::unique_ptr<Supplied> supplied;  ///< If its bytes are made only as they are needed.
  Zeros<uint8_t> written_pages;        ///< In a sample: for each `cells_a_page`, whether any was written.
};
inline constexpr int64_t cells_a_page = 1024;

/// The tag of a cell that an async copy has yet to fill. That of a cell never written is 0.
inline constexpr uint32_t in_flight_tag = 1;
inline uint32_t tag_of(ir::BufferId global) { return global.value + 2; }

struct Machine {
  const ir::Program& program;
  const SimArguments& arguments;
  const SimOptions& options;
  Progress::Task& started_blocks;
  bool is_sample = false;
  std::map<size_t, Region> global;              ///< By the owning buffer's id, from its first use on.
  std::map<ir::BufferId, int> smallest_reuser;  ///< The bytes of an element, for the buffers that are reused.
  std::vector<Site> sites;
  uint32_t next_interval = 1;
};

/// The blocks that have arrived at one element of a counter.
struct Arrivals {
  int64_t count = 0;
  int64_t expected = 0;
  uint32_t site = 0;
  uint32_t completed_in = 0;  ///< The interval in which it last reached `expected`.
  std::vector<IntervalRange> ordered;
};

/// A read of unwritten memory. It is held back, since a write that comes later in the simulator's order
/// may show that the real fault is a race.
struct Suspicion {
  Halt fault;
  bool shared = false;
};

struct ThreadBlock;

/// A read of another block's shared memory, which a cluster barrier must follow before that block ends.
struct RemoteRead {
  const Warp* warp = nullptr;
  const Instruction* instruction = nullptr;
  const ThreadBlock* owner = nullptr;
};

struct Launch {
  Machine& machine;
  const KernelCode& code;
  std::span<const int64_t> sample;  ///< The blocks to run, in whole clusters; empty for all.
  int64_t absent_partners = 0;
  bool parallel = false;  ///< Blocks run on several host threads, and leave the members below alone.
  std::vector<std::pair<uint32_t, int64_t>> runs;  ///< In this phase: a first interval, and its block.
  std::map<std::pair<ir::BufferId, int64_t>, Arrivals> arrivals;
  std::optional<Suspicion> suspicion;
  std::vector<ThreadBlock*> cluster;      ///< The running one, by rank.
  std::optional<RemoteRead> remote_read;  ///< The first since the last cluster barrier.
  uint64_t ended_phases = 0;              ///< Of all mbarriers, to tell whether waiting warps may go on.

  [[nodiscard]] int64_t block_count() const { return sample.empty() ? code.blocks : std::ssize(sample); }
};

struct PendingCopy {
  const Instruction* instruction = nullptr;
  int lane = 0;
  uint32_t group = 0;
  uint32_t tag = 0;
  int64_t target = 0;
  int64_t source = 0;
};

/// A warp's part of a wgmma's operand, as numbers.
struct TileOperand {
  const Operation* operation = nullptr;
  size_t place = 0;
  int64_t start = 0;  ///< Before the swizzle.
  size_t region = 0;
  int64_t lowest = 0;  ///< Of its cells.
  int64_t highest = 0;
  std::vector<std::pair<int64_t, uint32_t>> fills;  ///< Those that it comes from, each with one of its cells.
  std::vector<double> values;                       ///< Rows of K for A, rows of N for B.
};

/// A wgmma that has not been waited for.
struct PendingWgmma {
  const Instruction* instruction = nullptr;
  uint32_t group = 0;
  int64_t first_sum = 0;
  std::array<std::shared_ptr<const TileOperand>, 2> operands;  ///< Null for A in registers,
  int64_t first_fragment = 0;                                  ///< which starts here.
};

struct Warp {
  ThreadBlock* block = nullptr;
  std::vector<std::byte> frame;
  int first_thread = 0;
  int width = 0;
  std::atomic<uint8_t>* marks = nullptr;  ///< The kernel's.
  Mask present = 0;                       ///< The lanes that are threads of the block.
  Mask active = 0;
  int begin = 0;  ///< The active lanes lie in [begin, end). Arithmetic runs on all of those.
  int end = 0;
  const Instruction* next = nullptr;     ///< Where it goes on; null once it has ended.
  const Instruction* waiting = nullptr;  ///< The barrier that it has reached.
  uint32_t trips = 0;                    ///< Round any loop, to look at the stop token now and then.
  std::vector<PendingCopy> copies;
  std::array<uint32_t, warp_size> committed = {};
  bool is_parked = false;                   ///< At `waiting`, which has yet to let it go.
  const Instruction* stalled_at = nullptr;  ///< The wait for an mbarrier that it will try again.
  Knowledge known;
  std::vector<PendingWgmma> mmas;
  uint32_t wgmma_groups = 0;
  uint32_t turns_taken = 0;
  uint32_t turns_passed = 0;
  bool may_start_wgmmas = false;        ///< A wgmma fence has come since it last used accumulators itself.
  std::array<uint32_t, 2> fences = {};  ///< The last two intervals in which it had a proxy fence.

  template <class T>
  T* at(Register where) {
    return reinterpret_cast<T*>(frame.data() + where);
  }
  int64_t index(Source source, int lane) { return at<int64_t>(source.at)[lane & source.lanes]; }
  void mark(uint32_t place, uint8_t bits) const {
    if ((marks[place].load(std::memory_order_relaxed) & bits) != bits) marks[place] |= bits;
  }
  void activate(Mask lanes) {
    active = lanes;
    begin = std::countr_zero(lanes);
    end = std::bit_width(lanes);
  }
};

struct ThreadBlock {
  Launch* launch = nullptr;
  int64_t id = 0;
  uint32_t first_interval = 0;
  Clock clock;
  std::vector<Warp> warps;
  std::vector<Region> shared;
  int rank = 0;  ///< In its cluster.
  std::vector<Mbarrier> mbarriers;
  std::vector<Fill> fills;
  /// Those that TMA has filled and not touched since. Every warp reads the same B.
  std::vector<std::shared_ptr<const TileOperand>> operands;
  std::set<int64_t> raised;           ///< What it has stored in the Status buffer.
  std::vector<const Probe*> reached;  ///< For an observer: the last statement that each thread came to.
};

template <class Visit>
void for_each_lane(Mask lanes, Visit visit) {
  for (; lanes != 0; lanes &= lanes - 1) visit(std::countr_zero(lanes));
}

/// Calls `pick.template operator()<T>()` with a type that only has the given size.
template <class Pick>
Handler by_size(int bytes, Pick pick) {
  switch (bytes) {
    case 1: return pick.template operator()<uint8_t>();
    case 2: return pick.template operator()<uint16_t>();
    case 4: return pick.template operator()<uint32_t>();
    case 8: return pick.template operator()<uint64_t>();
    default: return pick.template operator()<std::array<uint64_t, 2>>();
  }
}

}  // namespace fusescope::sim
