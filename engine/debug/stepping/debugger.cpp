#include "debug/stepping/debugger.h"

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <map>
#include <mutex>
#include <thread>
#include <unordered_set>
#include <utility>

#include "base/text.h"
#include "debug/stepping/inspect.h"
#include "debug/stepping/route.h"
#include "sim/control.h"
#include "sim/observer.h"

namespace fusescope {

namespace sim {

/// One thread's word to another that it may go on.
class Signal {
 public:
  void give() {
    const std::scoped_lock lock(mutex_);
    given_ = true;
    changed_.notify_one();
  }
  /// False if the time ran out first.
  bool take_within(std::chrono::milliseconds time) {
    std::unique_lock lock(mutex_);
    changed_.wait_for(lock, time, [this] { return given_; });
    return std::exchange(given_, false);
  }
  void take() {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [this] { return std::exchange(given_, false); });
  }

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  bool given_ = false;
};

}  // namespace sim

/// The caller and the simulation take turns, so only the signals and the progress are shared.
class Debugger::Driver final : public sim::Observer {
 public:
  Driver(DebugSubject subject, ThreadId chosen)
      : subject_(std::move(subject)), first_kernel_(chosen.kernel), chosen_(chosen) {
    for (const SourceLine& line : subject_.cuda->lines) {
      if (is_stopping_place(line)) stopping_places_.insert(line.statement);
    }
  }
  Driver(const Driver&) = delete;
  Driver& operator=(const Driver&) = delete;
  ~Driver() override {
    simulation_.request_stop();
    go_.give();
  }

  DebugState move(Motion motion, MoveOptions options) {
    constexpr auto between_reports = std::chrono::milliseconds(100);
    if (simulation_.joinable() && event_.is_over()) return state();
    motion_ = motion;
    options_ = std::move(options);
    break_before_.clear();
    for (const int line : options_.breakpoints.lines)
      break_before_.push_back(subject_.cuda->lines.at(line - 1).statement);
    if (simulation_.joinable()) {
      go_.give();
    } else {
      simulation_ = std::jthread([this](const std::stop_token& stop) { simulate_all(stop); });
    }
    const std::stop_callback abandon(options_.progress.stop(), [this] { simulation_.request_stop(); });
    Progress::Task task(options_.progress, "simulating");
    while (!stopped_.take_within(between_reports)) {
      const int64_t started = blocks_started_;
      const int64_t blocks = blocks_;
      if (blocks == 0) continue;
      task.describe(cat("block ", started, " of ", blocks),
                    static_cast<double>(started - 1) / static_cast<double>(blocks));
    }
    return state();
  }

  Result<DebugState> look_at(std::string_view thread) {
    if (standstill_.block == nullptr)
      return std::unexpected(Diagnostic{.code = "not-debugging", .message = "no kernel is running"});
    const LaunchShape launch{standstill_.block->launch->code.launch};
    return parse_position(thread, launch.block(), "thread").transform([&](int64_t linear) {
      chosen_.thread = static_cast<int>(linear);
      return state();
    });
  }

  bool watches(const ir::Kernel& kernel) override {
    kernel_ = static_cast<int>(&kernel - subject_.program->kernels.data());
    return is_whole_ ? kernel_ >= chosen_.kernel : std::cmp_equal(kernel_, leg_->sample.back().kernel);
  }
  bool stops_before(const ir::Statement& statement) override { return stopping_places_.contains(&statement); }

  int64_t block_at(const sim::KernelCode& code, int64_t position) override {
    const std::vector<int64_t>& some = leg_->sample.back().blocks;
    blocks_ = is_whole_ ? code.blocks : std::ssize(some);
    blocks_started_ = position + 1;
    if (!is_whole_)
      return some[(std::ranges::lower_bound(some, leg_->first_block) - some.begin() + position) %
                  some.size()];
    if (position == 0) {
      out_of_turn_.clear();
      searched_.clear();
      next_in_turn_ = 0;
      if (kernel_ == chosen_.kernel) return *out_of_turn_.insert(chosen_.block).first;
    }
    for (const WatchedElement& watched : options_.breakpoints.writes) {
      const bool global = subject_.program->buffers[watched.buffers.front()].memory == Memory::Global;
      if (!global || !searched_.insert(watched.name).second) continue;
      const std::optional<int64_t> writer =
          likely_writer(*code.kernel, subject_.fusion->size_values(), watched);
      if (writer >= next_in_turn_ && out_of_turn_.insert(*writer).second) return *writer;
    }
    while (out_of_turn_.contains(next_in_turn_)) ++next_in_turn_;
    return next_in_turn_++;
  }

  void before(sim::Warp& warp, const sim::Probe& probe) override {
    running_ = &warp;
    if (block_ended_ && motion_ != Motion::Continue)
      choose(*warp.block, std::min(chosen_.thread, warp.block->launch->code.threads - 1));
    const bool is_chosen = has_chosen(warp, warp.active);
    const bool at_breakpoint = std::ranges::contains(break_before_, probe.statement);
    const bool breaks = at_breakpoint && (is_chosen || chosen_has_ended(*warp.block));
    if (at_breakpoint) lines_reached_[probe.statement] |= breaks;
    if (breaks) {
      stop_in(warp, warp.active, StopKind::Breakpoint,
              cat("Breakpoint at line ", subject_.cuda->line_of(probe.statement), "."));
    } else if (is_chosen && motion_ == Motion::Statement) {
      stop_in(warp, warp.active, StopKind::Step, "");
    } else if (options_.pause.stop_requested()) {
      stop_in(warp, warp.active, StopKind::Pause, "Paused.");
    }
  }

  void wrote(sim::Warp& warp, const sim::Probe& /*probe*/, const sim::Instruction& store) override {
    const sim::Array& array = sim::written_array(store);
    const WatchedElement* stopping = nullptr;
    sim::Mask stopping_lanes = 0;
    for (const WatchedElement& watched : options_.breakpoints.writes) {
      if (!std::ranges::contains(watched.buffers, array.buffer)) continue;
      sim::Mask writers = 0;
      sim::for_each_written(store, warp, [&](int lane, int64_t first, int64_t count) {
        if (first <= watched.offset && watched.offset < first + count) writers |= sim::Mask{1} << lane;
      });
      // Every thread has registers of its own, so they stop whom a line would.
      const bool counts =
          array.memory != Memory::Local || has_chosen(warp, writers) || chosen_has_ended(*warp.block);
      if (writers == 0) continue;
      watches_reached_[watched.name] |= counts;
      if (!counts || stopping != nullptr) continue;
      stopping = &watched;
      stopping_lanes = writers;
    }
    if (stopping != nullptr)
      stop_in(warp, stopping_lanes, StopKind::Write, cat(stopping->name, " is written."));
  }

  void gathered(sim::ThreadBlock& block, const sim::Instruction* barrier) override {
    running_ = nullptr;
    if (!is_chosen_block(block)) return;
    block_ended_ = barrier == nullptr;
    if (block_ended_ && motion_ != Motion::Continue) {
      stand_still({&block, nullptr, StopKind::BlockEnd}, {.reason = "The block has ended."});
    } else if (motion_ == Motion::Barrier) {
      stand_still({&block, nullptr, StopKind::Barrier},
                  {.reason = barrier->number == std::to_underlying(sim::Rendezvous::SomeWarps)
                                 ? "All but the warps that only load are at the barrier."
                             : barrier->number == std::to_underlying(sim::Rendezvous::OwnGroup)
                                 ? "A warpgroup is at its barrier."
                                 : "The whole block is at the barrier."});
    }
  }

  void halted(sim::ThreadBlock& block, const sim::Halt& halt) override {
    if (halt.why.severity != Severity::Fault) return;
    choose(block, halt.block == block.id ? halt.thread : 0);
    // A read of unwritten memory is reported only once its warp has gone on.
    const bool in_statement =
        running_ != nullptr && running_->next != nullptr && halt.why.code != "unwritten-read";
    DebugState event = fault_event(halt.why);
    for (const ir::Statement* statement : halt.statements)
      event.fault_lines.push_back(subject_.cuda->line_of(statement));
    stand_still({&block, in_statement ? running_ : nullptr, StopKind::Fault}, std::move(event));
  }

 private:
  static DebugState fault_event(const Diagnostic& fault) {
    return {.stop = StopKind::Fault, .reason = to_string(fault), .fault = fault};
  }

  /// A sentence for each breakpoint that has never stopped a thread.
  [[nodiscard]] std::string idle_breakpoints_text() const {
    std::string text;
    const auto tell = [&](const auto& reached, const auto& key, const std::string& what) {
      if (const auto found = reached.find(key); found == reached.end()) {
        text += cat(" The ", what, " was never reached while it was set.");
      } else if (!found->second) {
        text += cat(" The ", what, " was reached by other threads, but not by the chosen one.");
      }
    };
    for (size_t at = 0; at < break_before_.size(); ++at)
      tell(lines_reached_, break_before_[at], cat("breakpoint at line ", options_.breakpoints.lines[at]));
    for (const WatchedElement& watched : options_.breakpoints.writes)
      tell(watches_reached_, watched.name, cat("watch on ", watched.name));
    if (!text.empty() && first_kernel_ > 0) text += " Kernels before the chosen one run without stops.";
    return text;
  }

  void simulate_all(const std::stop_token& stop) {
    stop_ = stop;
    std::vector<int> fault_lines;
    const auto line_of = [&](const ir::Statement* statement) { return subject_.cuda->line_of(statement); };
    const SimOptions how{.line_of = line_of,
                         .progress = stop,
                         .at_fault = [&](const ir::Statement* at) { fault_lines.push_back(line_of(at)); },
                         .observer = this};
    Result<void> result;
    std::string ending;
    try {
      Route route(subject_, chosen_);
      is_whole_ = route.is_whole();
      // Whoever steps wants the next block, wherever the breakpoints are.
      while (result &&
             (leg_ = route.next(motion_ == Motion::Continue ? options_.breakpoints : Breakpoints())))
        result =
            simulate_sample(*subject_.program, leg_->sample, leg_->arguments, how, [](SampledMemory&) {});
      ending = route.ending();
    } catch (const std::exception& error) {
      result = std::unexpected(as_bug(error));
    }
    event_ = result ? DebugState{.reason = ending + idle_breakpoints_text()} : fault_event(result.error());
    event_.fault_lines = std::move(fault_lines);
    standstill_ = {};
    stopped_.give();
  }

  [[nodiscard]] DebugState state() const {
    DebugState state = event_;
    if (leg_) state.stand_ins = leg_->stand_ins;
    if (standstill_.block != nullptr) sim::inspect_thread(standstill_, chosen_.thread, *subject_.cuda, state);
    return state;
  }

  [[nodiscard]] bool is_chosen_block(const sim::ThreadBlock& block) const {
    return kernel_ == chosen_.kernel && block.id == chosen_.block;
  }
  [[nodiscard]] bool has_chosen(const sim::Warp& warp, sim::Mask lanes) const {
    const int lane = chosen_.thread - warp.first_thread;
    return is_chosen_block(*warp.block) && lane >= 0 && lane < warp_size && (lanes >> lane & 1) != 0;
  }
  [[nodiscard]] bool chosen_has_ended(const sim::ThreadBlock& block) const {
    return is_chosen_block(block) ? block.warps[chosen_.thread / warp_size].next == nullptr : block_ended_;
  }

  void choose(const sim::ThreadBlock& block, int thread) {
    chosen_ = {kernel_, block.id, thread};
    block_ended_ = false;
  }

  /// In the chosen thread if it is among `lanes`, else in the first of them.
  void stop_in(sim::Warp& warp, sim::Mask lanes, StopKind kind, std::string reason) {
    if (!has_chosen(warp, lanes)) choose(*warp.block, warp.first_thread + std::countr_zero(lanes));
    stand_still({warp.block, &warp, kind}, {.reason = std::move(reason)});
  }

  /// Hands the turn to the caller, and returns with the next move.
  void stand_still(const sim::Standstill& where, DebugState event) {
    if (!stop_.stop_requested()) {
      standstill_ = where;
      event_ = std::move(event);
      event_.stop = where.stop;
      stopped_.give();
      go_.take();
    }
    if (stop_.stop_requested()) throw sim::Halt{cancelled()};
  }

  DebugSubject subject_;
  std::unordered_set<const ir::Statement*> stopping_places_;

  bool is_whole_ = true;
  std::optional<Leg> leg_;  ///< The one that runs.

  int first_kernel_;
  ThreadId chosen_;
  bool block_ended_ = false;  ///< The chosen one.
  Motion motion_ = Motion::Statement;
  MoveOptions options_;
  std::vector<const ir::Statement*> break_before_;
  // The breakpoints that a thread has come to, and whether they ever stopped one.
  std::map<const ir::Statement*, bool> lines_reached_;
  std::map<std::string, bool> watches_reached_;

  int kernel_ = 0;
  sim::Warp* running_ = nullptr;
  std::set<int64_t> out_of_turn_;
  int64_t next_in_turn_ = 0;
  std::set<std::string> searched_;  ///< The watched elements whose writer has been looked for in this kernel.
  std::atomic<int64_t> blocks_ = 0;
  std::atomic<int64_t> blocks_started_ = 0;

  sim::Standstill standstill_;
  DebugState event_;  ///< Without the thread.
  std::stop_token stop_;
  sim::Signal go_;
  sim::Signal stopped_;
  std::jthread simulation_;  ///< Last, so that it ends before the rest.
};

Debugger::Debugger(DebugSubject subject, ThreadId chosen)
    : driver_(std::make_unique<Driver>(std::move(subject), chosen)) {}
Debugger::~Debugger() = default;

DebugState Debugger::move(Motion motion, MoveOptions options) {
  return driver_->move(motion, std::move(options));
}
Result<DebugState> Debugger::look_at(std::string_view thread) { return driver_->look_at(thread); }

Result<ThreadId> choose_thread(const ir::Program& program, const SizeValues& sizes, std::string_view kernel,
                               std::string_view block, std::string_view thread) {
  if (program.kernels.empty()) {
    return std::unexpected(
        Diagnostic{.code = "no-kernel", .message = "every output is empty, so there is no kernel"});
  }
  const int64_t number = kernel.empty() ? 1 : parse_integer(kernel).value_or(0);
  if (number < 1 || number > std::ssize(program.kernels)) {
    return std::unexpected(
        Diagnostic{.code = "bad-position",
                   .message = cat("there is no kernel `", kernel, "`; the schedule makes ",
                                  count_of(std::ssize(program.kernels), "kernel"), ", counted from 1")});
  }
  const LaunchShape launch = LaunchShape::of(program.kernels[number - 1], sizes);
  const Result<int64_t> in_grid = parse_position(block.empty() ? "0" : block, launch.grid(), "block");
  const Result<int64_t> in_block = parse_position(thread.empty() ? "0" : thread, launch.block(), "thread");
  if (!in_grid || !in_block) return std::unexpected((in_grid ? in_block : in_grid).error());
  return ThreadId{static_cast<int>(number - 1), *in_grid, static_cast<int>(*in_block)};
}

}  // namespace fusescope
