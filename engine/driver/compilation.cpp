#include "driver/compilation.h"

#include <mutex>

#include "base/text.h"
#include "driver/smaller_tiles.h"
#include "kernel/print.h"
#include "schedule/knob_fixes.h"
#include "schedule/step.h"

namespace fusescope {
namespace {

Diagnostic no_output(const Fusion& fusion) {
  const std::string last = fusion.ops.empty() ? "" : fusion.tensors[fusion.ops.back().out.front()].name;
  return {.severity = Severity::Problem,
          .code = "no-output",
          .message = "the fusion has no output yet",
          .notes = {
              last.empty()
                  ? "start with lines such as `size N = 4096`, `input x f32[N]`, `y = exp(x)` and `output y`"
                  : cat("declare one, as in `output ", step_word(last), "`")}};
}

}  // namespace

struct Compilation::Made {
  template <class T>
  class Lazy {
   public:
    const T& get(const auto& make) {
      const std::scoped_lock lock(mutex_);
      if (!value_) value_ = make();
      return *value_;
    }

   private:
    std::mutex mutex_;
    std::optional<T> value_;
  };

  std::shared_ptr<const Schedule> schedule;
  Target target;
  std::shared_ptr<LoweringCache> cache;
  bool general = false;
  std::shared_ptr<const Lowered> lowered;
  std::optional<Diagnostic> failure;
  Lazy<std::vector<Diagnostic>> problems;
  Lazy<Listing> loops;
  Lazy<CudaSource> cuda;
  Lazy<std::vector<PassResult>> passes;

  void lower_kernels(const Progress& progress) try {
    Result<Lowered> result =
        schedule->fusion->outputs.empty()
            ? std::unexpected(no_output(*schedule->fusion))
            : lower(*schedule, target, {.general = general, .cache = cache.get(), .progress = progress});
    for (size_t k = 0; result && k < result->problems.size(); ++k)
      add_knob_fixes(result->problems[k].fixes, *schedule);
    if (result) {
      lowered = std::make_shared<const Lowered>(*std::move(result));
    } else {
      failure = std::move(result.error());
    }
  } catch (const std::exception& error) {
    failure = as_bug(error);
  }
};

Compilation::Compilation(Schedule schedule, Target target, std::shared_ptr<LoweringCache> cache,
                         const Progress& progress)
    : made_(std::make_shared<Made>(std::make_shared<const Schedule>(std::move(schedule)), std::move(target),
                                   std::move(cache))) {
  made_->lower_kernels(progress);
}

Compilation Compilation::of(Schedule schedule, const Progress& progress) const {
  return {std::move(schedule), made_->target, made_->cache, progress};
}

Compilation Compilation::general(const Progress& progress) const {
  const auto made = std::make_shared<Made>(made_->schedule, made_->target, made_->cache, true);
  made->lower_kernels(progress);
  return Compilation(made);
}

Compilation Compilation::without(const Guard& guard) const {
  auto lowered = std::make_shared<Lowered>(*made_->lowered);
  lowered->program = fusescope::without(made_->lowered->program, guard);
  lowered->loop_nest.broken = lowered->program.broken;
  return Compilation(std::make_shared<Made>(made_->schedule, made_->target, made_->cache, made_->general,
                                            std::move(lowered)));
}

Compilation Compilation::with_hand_edit(std::shared_ptr<const std::string> cuda) const {
  if (!cuda) return *this;
  Compilation edited = *this;
  edited.edited_ = std::make_shared<const Listing>(*cuda);
  edited.hand_edit_ = std::move(cuda);
  return edited;
}

const std::shared_ptr<const Schedule>& Compilation::schedule() const { return made_->schedule; }
const Target& Compilation::target() const { return made_->target; }
const std::shared_ptr<const Lowered>& Compilation::lowered() const { return made_->lowered; }
const std::optional<Diagnostic>& Compilation::failure() const { return made_->failure; }

std::vector<Diagnostic> Compilation::problems() const {
  if (made_->failure) return {*made_->failure};
  return made_->problems.get([&] {
    std::vector<Diagnostic> found = lowered()->problems;
    if (!made_->general) add_smaller_tiles(found, *schedule(), *lowered(), target(), made_->cache.get());
    return found;
  });
}

Result<const ir::Program*> Compilation::launchable() const {
  if (made_->failure) return std::unexpected(*made_->failure);
  if (!lowered()->problems.empty()) return std::unexpected(lowered()->problems.front());
  return &made_->lowered->program;
}

const Listing& Compilation::loops() const {
  return made_->loops.get([&] { return lowered() ? print_loops(lowered()->loop_nest) : Listing(); });
}

const CudaSource& Compilation::generated_cuda() const {
  return made_->cuda.get([&] { return lowered() ? print_cuda(lowered()->program, target()) : CudaSource(); });
}

const std::vector<PassResult>& Compilation::passes() const {
  return made_->passes.get([&] {
    if (!lowered()) return std::vector<PassResult>();
    const LowerOptions options{.general = made_->general, .keep_passes = true, .cache = made_->cache.get()};
    std::vector<PassResult> all = lower(*schedule(), target(), options).value_or(Lowered()).passes;
    if (lowered()->program.broken) all.push_back({what_if_pass, lowered()->program});
    return all;
  });
}

Result<Compiled> Compilation::compile(CompileCache& cache, const Progress& progress) const {
  return launchable().and_then([&](const ir::Program*) {
    return hand_edit_ ? cache.compile_text(*hand_edit_, target(), progress)
                      : cache.compile(generated_cuda(), target(), progress);
  });
}

Result<Assembly> Compilation::assembly(Level level, CompileCache& cache, const Progress& progress) const {
  Result<Assembly> listed =
      compile(cache, progress).and_then([&](const Compiled& compiled) -> Result<Assembly> {
        if (level == Level::Ptx) return ptx_listing(compiled);
        return sass_listing(compiled, cache, progress);
      });
  if (listed) listed->add_heading(broken_mark(lowered()->program));
  return listed;
}

}  // namespace fusescope
