#include "gpu/gpu.h"

#include <unistd.h>

#include <algorithm>
#include <climits>
#include <condition_variable>
#include <mutex>

#include "base/process.h"
#include "base/text.h"
#include "gpu/job.h"
#include "kernel/listing_writer.h"

namespace fusescope {
namespace gpu {
namespace {

/// For everything but kernels: starting the driver, allocating, and each part of a transfer.
constexpr double worker_patience_seconds = 120;
/// For its first word, which a runner may keep waiting in a cluster's queue.
constexpr double queue_patience_seconds = 24 * 3600;

// A runner that passes the environment on then finds this very release, installed or not. Slurm would
// hold back a reply until it met a newline.
constexpr std::string_view before_runner = "PATH=\"${0%/*}:$PATH\"; exec env SLURM_UNBUFFEREDIO=1 ";
constexpr std::string_view after_runner = " fusescope worker";
constexpr std::string_view unusable = "the GPU cannot be used";

/// What `worker_command_for` made the command from; empty for a local worker.
std::string_view runner_in(const std::vector<std::string>& command) {
  if (command.size() < 3 || !command[2].starts_with(before_runner)) return {};
  std::string_view runner = std::string_view(command[2]).substr(before_runner.size());
  if (runner.ends_with(after_runner)) runner.remove_suffix(after_runner.size());
  return runner;
}

/// Bytes of any kind, as a message can hold them.
std::string quoted_noise(std::string_view bytes) {
  std::string text = one_line(bytes);
  std::ranges::replace_if(text, [](unsigned char byte) { return byte > 0x7f; }, '?');
  return cat('"', text.substr(0, text.find_last_not_of(' ') + 1), '"');
}

/// Ends a conversation early. `Gpu`'s functions turn it into their result.
struct Interruption {
  Diagnostic diagnostic;
  bool worker_survives = false;
  std::optional<Target> card_with_old_driver;
};

[[noreturn]] void interrupt(Severity severity, std::string code, std::string message,
                            std::vector<std::string> notes = {}) {
  throw Interruption{{.severity = severity,
                      .code = std::move(code),
                      .message = std::move(message),
                      .notes = std::move(notes)}};
}

Diagnostic explain(const WorkerFailure& failure, const LaunchPlan* plan) {
  const bool known = plan != nullptr && failure.launch >= 0 && failure.launch < std::ssize(plan->launches);
  const std::string kernel = known ? cat("`", plan->launches[failure.launch].name, "`") : "a kernel";
  const auto diagnostic = [&](Severity severity, const char* code, std::string_view what, const char* note) {
    return Diagnostic{
        .severity = severity, .code = code, .message = cat(what, ": ", failure.cause), .notes = {note}};
  };
  switch (failure.trouble) {
    case Trouble::NoGpu:
    case Trouble::Unusable:
      return diagnostic(Severity::Unavailable, "no-gpu",
                        failure.trouble == Trouble::NoGpu ? "no usable GPU" : unusable,
                        "the simulator needs none: --device sim");
    case Trouble::Memory:
      return diagnostic(Severity::Problem, "gpu-memory", "the GPU has too little free memory",
                        "use smaller sizes, or inline tensors so that they are not stored whole");
    case Trouble::Launch:
      return diagnostic(Severity::Problem, "gpu-launch", kernel + " cannot be launched",
                        "smaller blocks, or fewer elements for each thread, need fewer resources");
    case Trouble::NotResident:
      return diagnostic(Severity::Problem, "grid-not-resident",
                        kernel + " needs all its blocks on the GPU at once",
                        "use fewer blocks, or `cut` the kernel where data crosses them");
    case Trouble::Fault: break;
  }
  return diagnostic(Severity::Fault, "gpu-fault", kernel + " faulted on the GPU",
                    "the simulator names the line and the thread: --device sim");
}

/// One exchange with a running worker.
struct Conversation {
  Process& worker;
  std::stop_token stop;
  const LaunchPlan* plan = nullptr;

  void check(Transfer transfer, std::optional<double> time_limit = {}) const {
    if (transfer == Transfer::Done) return;
    if (transfer == Transfer::Stopped) throw Interruption{cancelled()};
    if (transfer == Transfer::TimedOut && time_limit) {
      interrupt(Severity::Fault, "gpu-time-limit", cat("the kernels were stopped after ", *time_limit, " s"),
                {"loops that are not parallelized run on one thread; smaller sizes finish sooner"});
    }
    const std::string end = transfer == Transfer::TimedOut ? "stopped answering" : worker.finish(2);
    interrupt(Severity::Unavailable, "worker-lost", "the GPU worker " + (end.empty() ? "ended early" : end),
              worker.complaints());
  }

  void write(std::span<const std::byte> bytes) const {
    check(worker.write(bytes, {worker_patience_seconds, stop}));
  }

  void read(std::span<std::byte> bytes, std::optional<double> time_limit = {}) const {
    check(worker.read(bytes, {time_limit.value_or(worker_patience_seconds), stop}), time_limit);
  }

  [[noreturn]] void garbled() const {
    interrupt(Severity::Unavailable, "worker-lost", "the GPU worker sent something that makes no sense",
              worker.complaints());
  }

  /// For bytes that cannot start a message, and so are probably something else's text.
  [[noreturn]] void noisy(std::span<const std::byte> start) const {
    std::string said(72, '\0');
    std::span<std::byte> missing = std::as_writable_bytes(std::span(said));
    std::ranges::copy(start, missing.begin());
    missing = missing.subspan(start.size());
    worker.read(missing, {0.1, stop});
    said.resize(std::min(said.size() - missing.size(), said.find('\n', 1)));
    interrupt(Severity::Unavailable, "worker-lost",
              cat("the GPU worker sent something that makes no sense: ", quoted_noise(said)),
              worker.complaints());
  }

  template <class Expected>
  [[nodiscard]] Expected receive(std::optional<double> time_limit = {}) const {
    uint64_t length = 0;
    read(std::as_writable_bytes(std::span(&length, 1)), time_limit);
    if (length > max_reply_bytes) noisy(std::as_bytes(std::span(&length, 1)));
    std::string bytes(length, '\0');
    read(std::as_writable_bytes(std::span(bytes)));
    std::optional<Message> message = decode(bytes);
    if (!message) garbled();
    if (const auto* failure = std::get_if<WorkerFailure>(&*message)) {
      throw Interruption{
          explain(*failure, plan), !failure->is_final(),
          failure->card.capability > 0 ? std::optional(target_of(failure->card)) : std::nullopt};
    }
    if (!std::holds_alternative<Expected>(*message)) garbled();
    return std::get<Expected>(std::move(*message));
  }

  void await(Stage stage, std::optional<double> time_limit = {}) const {
    if (receive<Stage>(time_limit) != stage) garbled();
  }

  [[nodiscard]] Card greet() const {
    std::string said(greeting.size(), '\0');
    const std::span<std::byte> bytes = std::as_writable_bytes(std::span(said));
    std::span<std::byte> first = bytes.first(1);
    check(worker.read(first, {queue_patience_seconds, stop}));
    read(bytes.subspan(1));
    if (!said.starts_with(greeting_start)) {
      interrupt(Severity::Unavailable, "worker-start",
                cat("the command is not a GPU worker: it began with ", quoted_noise(said)),
                worker.complaints());
    }
    if (said.ends_with('\r')) {
      interrupt(Severity::Unavailable, "worker-start",
                "the GPU worker writes to a terminal, which changes its bytes",
                {"leave out `ssh -t` and `srun --pty`, or write `ssh -T`"});
    }
    if (said != greeting) {
      const auto version = [](std::string_view text) { return text.substr(greeting_start.size(), 3); };
      interrupt(
          Severity::Unavailable, "worker-version",
          cat("the GPU worker speaks protocol ", version(said), ", and this program ", version(greeting)),
          {"use the same release of fusescope on both sides"});
    }
    return receive<Card>();
  }
};

/// Interpolates between the nearest two.
double quantile(std::vector<double> samples, double fraction) {
  std::ranges::sort(samples);
  const double position = fraction * static_cast<double>(samples.size() - 1);
  const auto below = static_cast<size_t>(position);
  const double above = samples[std::min(below + 1, samples.size() - 1)];
  return samples[below] + (above - samples[below]) * (position - static_cast<double>(below));
}

GpuTiming receive_timing(const Conversation& conversation, size_t kernels, double time_limit) {
  const auto timed = conversation.receive<Timed>(time_limit);
  if (timed.launches.size() != kernels) conversation.garbled();
  GpuTiming timing{.median_us = quantile(timed.whole, 0.5),
                   .min_us = std::ranges::min(timed.whole),
                   .max_us = std::ranges::max(timed.whole),
                   .spread_us = quantile(timed.whole, 0.75) - quantile(timed.whole, 0.25),
                   .samples = static_cast<int>(timed.whole.size())};
  for (const std::vector<double>& samples : timed.launches)
    timing.kernel_us.push_back(quantile(samples, 0.5));
  return timing;
}

GpuRun run_job(const Conversation& conversation, PlannedJob planned, const GpuOptions& options) {
  const LaunchPlan& plan = *conversation.plan;
  const double limit = options.time_limit_seconds;
  const bool timed = options.time && !plan.launches.empty();
  planned.job.repeats = options.repeats;
  planned.job.timing_seconds = timed ? std::min(limit / 4, options.timing_seconds) : 0;
  const std::string request = encode(planned.job);
  conversation.write(std::as_bytes(std::span(request)));
  conversation.await(Stage::Ready);
  for (size_t at = 0; at < plan.buffers.size(); ++at) {
    if (planned.job.sends(planned.job.buffers[at])) conversation.write(planned.memory[at]);
  }
  conversation.await(Stage::Started);
  conversation.await(Stage::Ran, limit);

  GpuRun run;
  for (size_t at = 0; at < plan.buffers.size(); ++at) {
    if (!planned.job.returns(planned.job.buffers[at])) continue;
    if (plan.buffers[at].role != ir::Role::Status) {
      conversation.read(planned.memory[at]);
      continue;
    }
    uint32_t raised = 0;
    conversation.read(std::as_writable_bytes(std::span(&raised, 1)));
    if (raised > plan.reports.size()) conversation.garbled();
    if (raised > 0) run.faults.push_back(plan.reports[raised - 1]);
  }
  bool repeatable = true;
  for (int repeat = 0; repeat < options.repeats; ++repeat) {
    const int64_t differing = conversation.receive<Repeated>(limit).differing_buffer;
    if (differing >= std::ssize(plan.buffers)) conversation.garbled();
    if (differing < 0 || !std::exchange(repeatable, false)) continue;
    const LaunchPlan::Buffer& buffer = plan.buffers[differing];
    run.faults.push_back(
        {.severity = Severity::Fault,
         .code = "gpu-not-repeatable",
         .message = cat("run ", repeat + 2, " gave other bits in `", buffer.name, "` than the first"),
         .highlights = {Origin{.tensor = buffer.tensor}},
         .notes = {"this points to a race, which the simulator can name: --device sim"}});
  }
  // The worker keeps the timing short by itself; the extra seconds are for its copies of the inputs.
  if (timed) run.timing = receive_timing(conversation, plan.launches.size(), limit + 2);
  return run;
}

}  // namespace
}  // namespace gpu

struct Gpu::State {
  std::vector<std::string> command;
  std::unique_ptr<Process> worker;
  GpuDevice device;
  std::weak_ptr<const void> held;  ///< The owner of the data that the worker holds.

  std::mutex mutex;
  std::condition_variable_any turn_ended;
  bool busy = false;
  std::optional<Target> card_with_old_driver;

  gpu::Uploads uploads_for(const gpu::Job& job, const std::shared_ptr<const void>& owner) const {
    if (owner && held.lock() == owner) return gpu::Uploads::Held;
    // The copy must not be what keeps a large fusion from fitting.
    int64_t room = device.memory_bytes / 16;
    for (const gpu::JobBuffer& buffer : job.buffers) room -= buffer.upload ? buffer.bytes : 0;
    return owner && room >= 0 ? gpu::Uploads::SentAndHeld : gpu::Uploads::Sent;
  }

  void start_worker(const std::stop_token& stop) {
    held.reset();
    auto started = Process::start(command);
    if (!started) gpu::interrupt(Severity::Unavailable, "worker-start", started.error().message);
    worker = std::move(*started);
    const gpu::Card card = gpu::Conversation{*worker, stop}.greet();
    device = {.target = target_of(card),
              .memory_bytes = card.memory_bytes,
              .l2_bytes = card.l2_bytes,
              .peak_bytes_per_second = static_cast<double>(card.peak_bytes_per_second),
              .peak_flops = static_cast<double>(card.peak_flops),
              .driver_version = static_cast<int>(card.driver_version)};
  }

  /// Waits for its turn, and has a worker ready for `work`.
  template <class T, class Work>
  Result<T> with_worker(const std::stop_token& stop, Work work) {
    std::unique_lock lock(mutex);
    if (!turn_ended.wait(lock, stop, [this] { return !busy; }) || stop.stop_requested()) {
      return std::unexpected(cancelled());
    }
    busy = true;
    lock.unlock();
    Result<T> result;
    std::optional<Target> seen;
    try {
      if (!worker) start_worker(stop);
      result = work();
    } catch (gpu::Interruption& interruption) {
      if (!interruption.worker_survives) worker.reset();
      seen = std::move(interruption.card_with_old_driver);
      Diagnostic& why = interruption.diagnostic;
      if (const std::string_view runner = gpu::runner_in(command);
          !runner.empty() && why.severity == Severity::Unavailable)
        why.message = cat("through `", runner, "`: ", why.message);
      result = std::unexpected(std::move(why));
    } catch (const std::exception& error) {
      worker.reset();
      result = std::unexpected(as_bug(error));
    }
    lock.lock();
    busy = false;
    card_with_old_driver = std::move(seen);
    turn_ended.notify_all();
    return result;
  }
};

Gpu::Gpu(std::vector<std::string> command) : state_(std::make_unique<State>(std::move(command))) {}
Gpu::~Gpu() = default;

void Gpu::switch_to(std::vector<std::string> command) {
  std::unique_lock lock(state_->mutex);
  state_->turn_ended.wait(lock, [this] { return !state_->busy; });
  state_->worker.reset();
  state_->card_with_old_driver.reset();
  state_->command = std::move(command);
}

Result<GpuDevice> Gpu::device(const std::stop_token& stop) {
  return state_->with_worker<GpuDevice>(stop, [this] { return state_->device; });
}

std::optional<Target> Gpu::card_with_old_driver() const {
  const std::scoped_lock lock(state_->mutex);
  return state_->card_with_old_driver;
}

Result<GpuRun> Gpu::run(const LaunchPlan& plan, const Compiled& compiled, const GpuArguments& arguments,
                        const GpuOptions& options) {
  return state_->with_worker<GpuRun>(options.stop, [&]() -> Result<GpuRun> {
    Result<gpu::PlannedJob> planned =
        gpu::plan_job(plan, compiled, arguments, state_->device.target, options.results);
    if (!planned) return std::unexpected(std::move(planned.error()));
    const gpu::Uploads uploads = planned->job.uploads =
        state_->uploads_for(planned->job, arguments.data_owner);
    if (uploads != gpu::Uploads::Held) state_->held.reset();
    GpuRun run = gpu::run_job({*state_->worker, options.stop, &plan}, std::move(*planned), options);
    if (uploads == gpu::Uploads::SentAndHeld) state_->held = arguments.data_owner;
    return run;
  });
}

bool is_absence_of_gpu(const Diagnostic& failure) {
  return failure.code == "no-gpu" && !failure.message.contains(gpu::unusable);
}

std::vector<std::string> local_worker_command() {
  std::string path(PATH_MAX, '\0');
  path.resize(std::max<ssize_t>(readlink("/proc/self/exe", path.data(), path.size()), 0));
  return {path.substr(0, path.rfind('/') + 1) + "fusescope", "worker"};
}

std::vector<std::string> worker_command_for(std::string_view runner, const std::string& program) {
  if (runner.find_first_not_of(' ') == std::string_view::npos) return {program, "worker"};
  return {"sh", "-c",
          cat(gpu::before_runner, runner, runner.ends_with("fusescope worker") ? "" : gpu::after_runner),
          program};
}

}  // namespace fusescope
