#include "tune/variations.h"

#include <algorithm>
#include <bit>
#include <map>
#include <ranges>
#include <set>

#include "base/text.h"
#include "schedule/axis_names.h"
#include "schedule/knobs.h"
#include "schedule/sharing.h"
#include "schedule/step.h"
#include "schedule/step_kinds.h"

namespace fusescope {
namespace {

using Kind = StepParameter::Kind;
using Steps = std::vector<Step>;

constexpr double likely = 0.97;
constexpr double possible = 0.985;
constexpr double unlikely = 0.995;

/// A loop keeps its meaning for the other steps within each of these.
constexpr std::array loop_types = {Parallel::Unroll, Parallel::Unswitch, Parallel::Serial};
constexpr std::array vector_types = {Parallel::Vectorize, Parallel::MisalignedVectorize};

/// A literal among a step's arguments. Where a step has an expression, it is the knobs that are varied.
struct Slot {
  const StepParameter* parameter = nullptr;
  size_t at = 0;
  int64_t value = 0;
};

std::vector<Slot> number_slots(const Step& step) {
  std::vector<Slot> slots;
  for (const StepParameter& parameter : step.spec().parameters) {
    const StepArguments arguments = parameter.get(step);
    for (size_t at = 0; at < arguments.size(); ++at) {
      const auto* number = std::get_if<StepNumber>(&arguments[at]);
      if (number != nullptr && number->is_literal()) slots.push_back({&parameter, at, number->value});
    }
  }
  return slots;
}

Step with_number(Step step, const Slot& slot, int64_t value) {
  StepArguments arguments = slot.parameter->get(step);
  arguments[slot.at] = StepNumber(value);
  slot.parameter->set(step, arguments);
  return step;
}

bool is_type_in(const Step& step, std::span<const Parallel> types) {
  const auto* parallelize = step.as<steps::Parallelize>();
  return parallelize != nullptr && std::ranges::contains(types, parallelize->type);
}

/// These need other loops and layouts too.
template <class... Caches>
bool copies_tiles(const Step& step) {
  const auto is_for_tiles = [](const auto* cache) {
    return cache != nullptr && (cache->via == CopyVia::Ldmatrix || cache->via == CopyVia::Tma);
  };
  return (is_for_tiles(step.as<Caches>()) || ...);
}

/// Whether `changed`, which is `step` with another choice, is worth a try.
bool is_alternative(const Step& step, const Step& changed) {
  if (copies_tiles<steps::CacheAfter, steps::CacheBefore, steps::CacheFork>(changed)) return false;
  if (const auto* memory = changed.as<steps::SetMemory>()) return memory->memory != Memory::Global;
  const auto* parallelize = changed.as<steps::Parallelize>();
  if (parallelize == nullptr) return true;
  const auto within = [&](std::span<const Parallel> types) {
    return is_type_in(step, types) && is_type_in(changed, types);
  };
  return parallelize->type != Parallel::Serial && (within(loop_types) || within(vector_types));
}

std::vector<std::pair<int64_t, double>> numbers_near(int64_t value) {
  std::vector<std::pair<int64_t, double>> near = {
      {value * 2, likely}, {value / 2, likely}, {value * 4, possible}, {value / 4, possible}};
  // Small counts go by ones. Large ones keep whole warps, or whole rounds of the multiprocessors.
  if (value <= 6) near.insert(near.end(), {{value + 1, unlikely}, {value - 1, unlikely}});
  if (value >= 64) near.insert(near.end(), {{value * 3 / 2, unlikely}, {value * 3 / 4, unlikely}});
  const auto power = static_cast<int64_t>(std::bit_floor<uint64_t>(value));
  if (power != value) near.insert(near.end(), {{power, possible}, {power * 2, possible}});
  std::erase_if(near, [&](const auto& each) { return each.first < 1 || each.first == value; });
  return near;
}

class Varier {
 public:
  Varier(const Schedule& start, std::span<const NotedStep> steps, const Target& target)
      : target_(target), end_(start) {
    for (const NotedStep& noted : steps) {
      steps_.push_back(noted.step);
      end_ = apply_step(end_, noted.step).value().schedule;
    }
  }

  std::vector<Variation> all() {
    for (size_t at = 0; at < steps_.size(); ++at) {
      vary_numbers(at);
      vary_choices(at);
      if (steps_[at].spec().traits.droppable || is_type_in(steps_[at], loop_types))
        replace(at, std::nullopt, unlikely);
    }
    vary_together<steps::Split>("splits by ", " for those by ");
    vary_together<steps::Pipeline>("pipelines of ", " for those of ");
    vary_stages();
    vary_tma_loads();
    hint_caches();
    specialize_inner_sizes();
    reshape_loops();
    return std::move(found_);
  }

 private:
  void offer(Variation variation) {
    if (offered_.insert(variation.what).second) found_.push_back(std::move(variation));
  }

  [[nodiscard]] std::string change_text(size_t at, const std::optional<Step>& step) const {
    // A list may have the same step twice.
    const auto earlier = std::ranges::count(std::span(steps_).first(at), steps_[at]);
    return cat(step ? cat('`', to_string(*step), "` for ") : "without ", '`', to_string(steps_[at]), '`',
               earlier > 0 ? cat(" (", earlier + 1, ')') : "");
  }

  void replace(size_t at, const std::optional<Step>& step, double promise) {
    if (step != steps_[at]) offer({change_text(at, step), {{at, step}}, {}, promise});
  }

  void add(const Steps& added, double promise) {
    const auto is_there = [&](const Step& step) { return std::ranges::contains(steps_, step); };
    if (std::ranges::all_of(added, is_there) || !apply_steps(end_, added)) return;
    const std::string lines = join(added, "`, `", [](const Step& step) { return to_string(step); });
    offer({cat("with `", lines, '`'), {}, added, promise});
  }

  void vary_numbers(size_t at) {
    const Step& step = steps_[at];
    const auto* knob = step.as<steps::Knob>();
    if (knob != nullptr && !find_knob(end_, knob->name)->is_used) return;
    for (const Slot& slot : number_slots(step)) {
      if (!slot.parameter->tunable) continue;
      for (const auto& [other, promise] : numbers_near(slot.value)) {
        // Someone has chosen to make it a knob, so even its smallest moves come early.
        replace(at, with_number(step, slot, other), knob != nullptr ? std::min(promise, possible) : promise);
      }
    }
  }

  void vary_choices(size_t at) {
    const Step& step = steps_[at];
    // Whether the outputs can bear another tolerance is for the user or Auto to say.
    if (step.spec().traits.changes_numerics) return;
    for (const StepParameter& parameter : step.spec().parameters) {
      if (parameter.kind != Kind::Choice) continue;
      const auto try_with = [&](const StepArguments& choice) {
        Step changed = step;
        parameter.set(changed, choice);
        if (is_alternative(step, changed)) replace(at, changed, unlikely);
      };
      for (const std::string_view word : parameter.choices) try_with({std::string(word)});
      if (parameter.optional) try_with({});
    }
  }

  /// Numbers that must agree, such as the two sides of a tile, or the depths of two tiles that one loop
  /// fills.
  template <class Varied>
  void vary_together(std::string_view before, std::string_view between) {
    std::map<int64_t, std::vector<size_t>> alike;
    for (size_t at = 0; at < steps_.size(); ++at) {
      const std::optional<int64_t> value = number_in_step(steps_[at]);
      if (steps_[at].as<Varied>() != nullptr && value) alike[*value].push_back(at);
    }
    for (const auto& [value, places] : alike) {
      if (places.size() < 2) continue;
      for (const auto& [other, promise] : numbers_near(value)) {
        Variation variation{.what = cat(before, other, between, value),
                            .promise = std::same_as<Varied, steps::Pipeline> && std::abs(other - value) == 1
                                           ? likely
                                           : promise};
        for (const size_t at : places) variation.replaced.emplace_back(at, with_number(steps_[at], other));
        offer(std::move(variation));
      }
    }
  }

  void vary_stages() {
    std::set<LoopId> kernels;
    for (const StageId id : running_order(end_)) {
      const Stage& stage = end_.stages[id];
      const std::vector<LoopId>& path = end_.nest->stages[id].path;
      const std::string tensor = end_.name_of(id);
      if (!path.empty() && kernels.insert(path.front()).second) limit_registers(id);
      if (stage.is_reduction() && stage.cluster_step < 0 && target_.max_cluster_blocks > 1)
        add({steps::Cluster{tensor}}, possible);
      if (stage.storage.pipeline_depth == 1 && stage.placement.is_inlined()) {
        for (const int depth : {2, 4}) add({steps::Pipeline{tensor, depth}}, unlikely);
      }
      if (stage.storage.swizzle == 0 && !end_.is_output(id)) {
        for (const int unit : {1, 4, 8}) add({steps::Swizzle{tensor, unit}}, unlikely);
      }
    }
    add({steps::MagicZero{.on = true}}, unlikely);
  }

  void vary_tma_loads() {
    bool has_own_warps =
        std::ranges::any_of(end_.stages, [](const Stage& stage) { return stage.producer_warps_step >= 0; });
    for (const StageId id : running_order(end_)) {
      if (end_.stages[id].via != CopyVia::Tma || end_.is_output(id)) continue;
      const std::string tile = end_.name_of(id);
      if (!std::exchange(has_own_warps, true)) add({steps::WarpSpecialize{tile}}, likely);
      if (end_.stages[id].multicast_step < 0) add({steps::Multicast{tile}}, possible);
    }
  }

  /// For the stages that share this one's outermost loop: shares of the blocks that the threads allow.
  void limit_registers(StageId first) {
    const Nest& nest = *end_.nest;
    std::map<Parallel, int64_t> block;
    for (const StageId stage : nest.loop(nest.stages[first].path.front()).stages) {
      if (end_.stages[stage].resident_blocks > 0) return;
      for (const LoopId id : nest.stages[stage].path) {
        const Loop& loop = nest.loop(id);
        if (is_thread(loop.parallel) && loop.extent.is_constant())
          block[loop.parallel] = std::max(block[loop.parallel], loop.extent.constant());
      }
    }
    int64_t threads = 1;
    for (const auto& [type, extent] : block) threads *= extent;
    if (threads == 1) return;
    const int most = blocks_per_multiprocessor(target_, threads, 1, 0);
    for (const int eighths : {8, 6, 5, 4, 3, 2}) {
      if (const int blocks = most * eighths / 8; blocks > 0)
        add({steps::LaunchBounds{end_.name_of(first), blocks}}, eighths % 2 == 0 ? possible : unlikely);
    }
  }

  /// One hint seldom gains enough to show, so all inputs, and all outputs, are also hinted together.
  void hint_caches() {
    for (const CacheHint hint : {CacheHint::EvictFirst, CacheHint::L2Only}) {
      const auto hinting = [&](TensorId tensor, std::optional<std::string> user = {}) {
        return steps::SetCacheHint{end_.tensors[tensor].name, hint, std::move(user)};
      };
      Steps loads;
      Steps stores;
      for (const TensorId input : end_.fusion->inputs) {
        if (end_.fusion->tensors[input].is_scalar()) continue;
        loads.emplace_back(hinting(input));
        // Of two passes, only the second should let go of what it has read.
        if (const std::vector<StageId> readers = readers_of(input); readers.size() > 1)
          add({hinting(input, end_.name_of(readers.back()))}, possible);
      }
      for (const StageId stage : running_order(end_)) {
        if (end_.is_output(stage)) stores.emplace_back(hinting(end_.stages[stage].tensor()));
      }
      for (const Steps& hints : {loads, stores}) {
        add(hints, possible);
        for (const Step& one : hints) add({one}, unlikely);
      }
    }
  }

  [[nodiscard]] std::vector<StageId> readers_of(TensorId tensor) const {
    std::vector<StageId> readers = running_order(end_);
    std::erase_if(readers, [&](StageId stage) {
      return !std::ranges::contains(end_.nest->stages[stage].reads.reads, tensor, &Read::tensor);
    });
    return readers;
  }

  /// The outermost sizes stay free, so that an export still holds for any batch.
  void specialize_inner_sizes() {
    std::set<std::string> inner;
    for (const TensorId input : end_.fusion->inputs) {
      const std::vector<Expr>& shape = end_.fusion->tensors[input].shape;
      for (size_t axis = 1; axis < shape.size(); ++axis) {
        for (const Expr& size : symbols_in(shape[axis])) inner.insert(size.symbol().name);
      }
    }
    for (const std::string& name : end_.specialized) inner.erase(name);
    if (!inner.empty()) add({steps::Specialize{{inner.begin(), inner.end()}}}, likely);
  }

  /// A step on a loop changes it for all the stages that share it, so each loop is taken once.
  void reshape_loops() {
    const Nest& nest = *end_.nest;
    std::set<LoopId> seen;
    const std::vector<StageId> sequence = running_order(end_);
    for (auto stage = sequence.rbegin(); stage != sequence.rend(); ++stage) {
      const Domain& domain = end_.stages[*stage].domain;
      for (size_t position = 0; position < domain.loops.size(); ++position) {
        const int depth = depth_of(nest, *stage, domain.loops[position]);
        if (depth < 0 || !seen.insert(nest.stages[*stage].path[depth]).second) continue;
        reshape_loop(*stage, position, nest.loop(nest.stages[*stage].path[depth]));
      }
    }
  }

  void reshape_loop(StageId stage, size_t position, const Loop& loop) {
    const std::string tensor = end_.name_of(stage);
    const Domain& domain = end_.stages[stage].domain;
    const LoopRef own = loop_ref(domain, domain.loops[position]);
    const auto split = [&](int factor, bool outer = false) {
      return steps::Split{tensor, own, factor, outer};
    };
    const auto type = [&](const LoopRef& axis, Parallel as) { return steps::Parallelize{tensor, axis, as}; };
    if (loop.parallel == Parallel::BIDx || loop.parallel == Parallel::Serial)
      add({steps::Reverse{tensor, own}}, unlikely);
    if (loop.parallel == Parallel::BIDx) {
      for (const int factor : {2, 4}) {
        for (const Parallel inner : {Parallel::Unroll, Parallel::TIDy})
          add({split(factor), type(position + 1, inner)}, factor == 2 ? possible : unlikely);
      }
      add({split(target_.multiprocessors * 8, true)}, unlikely);
    }
    if (loop.parallel != Parallel::Serial) return;
    constexpr int64_t longest_unrolled = 32;
    if (loop.extent.is_constant() && loop.extent.constant() <= longest_unrolled) {
      add({type(own, Parallel::Unroll)}, unlikely);
    } else {
      add({split(4), type(position + 1, Parallel::Unroll)}, possible);
    }
    add({type(own, Parallel::Unswitch)}, unlikely);
  }

  const Target& target_;

  Schedule end_;
  Steps steps_;
  std::vector<Variation> found_;
  std::set<std::string> offered_;
};

}  // namespace

std::vector<Step> bare_steps(std::span<const NotedStep> steps) {
  return std::ranges::to<std::vector>(steps | std::views::transform(&NotedStep::step));
}

Result<Lowered> lower_launchable(const Schedule& schedule, const Target& target,
                                 const LowerOptions& options) {
  Result<Lowered> lowered = lower(schedule, target, options);
  if (lowered && !lowered->problems.empty()) return std::unexpected(std::move(lowered->problems.front()));
  return lowered;
}

NotedSteps Variation::applied_to(NotedSteps steps, std::string_view author) const {
  const std::string note_start = cat(author, ' ');
  for (const auto& [at, step] : replaced | std::views::reverse) {
    if (!step) {
      steps.erase(steps.begin() + static_cast<ptrdiff_t>(at));
      continue;
    }
    NotedStep& noted = steps[at];
    if (!noted.note.starts_with(note_start)) {
      noted.note = cat(note_start, "changed this from `", to_string(noted.step), '`',
                       noted.note.empty() ? "." : ", whose note was: ", noted.note);
    }
    noted.step = *step;
  }
  for (const Step& step : added) steps.push_back({step, cat(note_start, "added this.")});
  return steps;
}

std::vector<Variation> variations_of(const Schedule& start, std::span<const NotedStep> steps,
                                     const Target& target) {
  return Varier(start, steps, target).all();
}

std::optional<int64_t> number_in_step(const Step& step) {
  const std::vector<Slot> slots = number_slots(step);
  return slots.empty() ? std::nullopt : std::optional(slots.front().value);
}

Step with_number(const Step& step, int64_t value) {
  return with_number(step, number_slots(step).at(0), value);
}

}  // namespace fusescope
