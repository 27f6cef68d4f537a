#include "workspace/views/suggest.h"

#include <algorithm>
#include <bit>

#include "schedule/axis_names.h"
#include "schedule/step.h"
#include "schedule/step_kinds.h"
#include "schedule/tensorized.h"
#include "viz/tensor_text.h"

namespace fusescope {
namespace {

using namespace steps;

class Menu {
 public:
  Menu(const Schedule& schedule, const Target& target, TensorId tensor)
      : schedule_(schedule), target_(target), tensor_(tensor), name_(schedule.tensors[tensor].name) {}

  std::vector<SuggestedStep> for_axis(int position) {
    const Domain& domain = stage()->domain;
    const std::vector<LoopRef> loops = loop_refs(domain, domain.loops);
    const LoopRef& axis = loops[position];
    const auto count = static_cast<int>(loops.size());
    for (const int factor : {2, 4, 8, 16, 32, 64, 128, 256, 512, 1024})
      add("Split", cat("by ", factor), Split{name_, axis, factor});
    for (const fusescope::Knob& knob : schedule_.knobs)
      add("Split", "by " + knob.name, Split{name_, axis, knob.name});
    for (const int parts : {2, 4, 8}) add("Split", cat("into ", parts), Split{name_, axis, parts, true});
    for (const Parallel type : parallel_names.keys())
      add("Parallelize", cat(name_of(type)), Parallelize{name_, axis, type});
    if (position > 0) add("Merge", "with the axis before", Merge{name_, loops[position - 1]});
    if (position + 1 < count) add("Merge", "with the axis after", Merge{name_, axis});
    const auto move = [&](const char* label, int to) {
      add("Move", label, moving_axis(schedule_, tensor_, position, to));
    };
    if (position > 1) move("outermost", 0);
    if (position > 0) move("left", position - 1);
    if (position + 1 < count) move("right", position + 1);
    if (position + 2 < count) move("innermost", count - 1);
    add("Move", "run it backwards", Reverse{name_, axis});
    add("Inline", "this tensor, inside this loop", Inline{name_, loops_ref(domain, position + 1)});
    add("Inline", "the others, inside this loop", InlineAt{name_, loops_ref(domain, position + 1)});
    add("Reduce", "this axis first (rfactor)", Rfactor{name_, {axis}, free_name("partial")});
    return std::move(steps_);
  }

  std::vector<SuggestedStep> for_tensor() {
    add("Copy to the others", "splits, merges and order", Propagate{name_});
    add("Copy to the others", "parallel types", ParallelizeLike{name_});
    add("Inline", "as deep as it goes", InlineMost{{name_}});
    add("Inline", "every tensor, as deep as it goes", InlineMost{});
    add("Inline", "not at all", Inline{name_, 0});
    add("Inline", "fold into its readers", Fold{{name_}});
    for (const Memory memory : memory_names.keys())
      add("Memory", cat(name_of(memory)), SetMemory{name_, memory});
    add_storage_steps();
    add("Cache", "after: its readers use a copy", CacheAfter{name_, free_name("cache")});
    add("Cache", "before: compute, then copy", CacheBefore{name_, free_name("local")});
    add("Cache", "fork: store the output from a copy", CacheFork{name_, free_name("out")});
    add_copy_instructions();
    add_matrix_instructions();
    add("Kernel", "end it after this tensor", Cut{name_});
    add("Kernel", "compile the sizes in", Specialize{});
    add("Kernel", "reduce across a cluster of blocks", Cluster{name_});
    for (const int blocks : {2, 4})
      add("Kernel", cat("leave registers for ", blocks, " blocks"), LaunchBounds{name_, blocks});
    for (const CacheHint hint : cache_hint_names.keys())
      add("Cache hint", cat(name_of(hint)), SetCacheHint{name_, hint});
    add("Change numerics", "approximate instruction", Approximate{{name_}});
    add("Change numerics", "tanh from the exponential", TanhByExp{{name_}});
    add("Change numerics", "add atomically", Atomic{name_});
    add("Change numerics", "sum online, with the maximum", Online{name_});
    return std::move(steps_);
  }

 private:
  [[nodiscard]] const Stage* stage() const {
    const StageId id = schedule_.tensors[tensor_].stage;
    return id ? &schedule_.stages[id] : nullptr;
  }

  /// Those that the target has, where they could be of use.
  void add_copy_instructions() {
    const auto any_stage = [&](auto test) { return std::ranges::any_of(schedule_.stages, test); };
    const bool feeds_mma = any_stage([&](const Stage& reader) {
      return reader.tensorized && reader.tensorized->instruction.family == MatrixFamily::MmaSync &&
             std::ranges::contains(reader.operands(), tensor_);
    });
    if (feeds_mma && stage() != nullptr)
      add("Cache", "after, as fragments (ldmatrix)",
          CacheAfter{name_, free_name("fragment"), CopyVia::Ldmatrix});
    if (!target_.has_tma()) return;
    if (stage() == nullptr) {
      add("Cache", "after, by TMA", CacheAfter{name_, free_name("tile"), CopyVia::Tma});
      return;
    }
    if (schedule_.tensors[tensor_].output)
      add("Cache", "before, and store by TMA", CacheBefore{name_, free_name("tile"), CopyVia::Tma});
    const auto add_switch = [&](const auto& step, const char* on, const char* off) {
      add("TMA", step.off ? off : on, step);
    };
    if (stage()->via == CopyVia::Tma && !schedule_.tensors[tensor_].output)
      add_switch(Multicast{name_, stage()->multicast_step >= 0}, "share the tile in a cluster (multicast)",
                 "no multicast");
    if (any_stage([](const Stage& copy) { return copy.via == CopyVia::Tma; }))
      add_switch(WarpSpecialize{name_, stage()->producer_warps_step >= 0},
                 "give the loads warps of their own", "no warps that only load");
  }

  void add_matrix_instructions() {
    if (stage() == nullptr) return;
    const Op& op = stage()->parts.front().op;
    if (!is_matmul(op.kind)) return;
    const std::optional<MatrixTypes> types = instruction_types(op);
    if (!types) return;
    for (const MatrixFamily family : {MatrixFamily::MmaSync, MatrixFamily::Wgmma}) {
      for (const MatrixShape shape : instruction_shapes(target_.name, family, *types)) {
        // wgmma has every eighth width.
        if (!std::has_single_bit(static_cast<unsigned>(shape.n))) continue;
        const MatrixInstruction instruction{family, *types, shape};
        add("Tensor cores", instruction_words(instruction), Tensorize::with(name_, instruction));
        if (steps_.back().refusal && steps_.back().refusal->code == "tensorize-shape") steps_.pop_back();
      }
    }
    if (stage()->tensorized) add("Tensor cores", "off", Tensorize{name_});
  }

  void add_storage_steps() {
    std::vector<LoopRef> stored;
    if (stage() != nullptr) stored = loop_refs(stage()->domain, stage()->stored_loops());
    if (!stored.empty()) add("Layout", "pad rows by 1", Layout{name_, stored, 1});
    std::ranges::reverse(stored);
    if (stored.size() > 1) add("Layout", "axes reversed", Layout{name_, stored});
    for (const int unit : {1, 4, 8}) add("Layout", cat("swizzle ", unit), Swizzle{name_, unit});
    for (const int depth : {2, 3, 4}) add("Pipeline", cat(depth, " deep"), Pipeline{name_, depth});
    add("Pipeline", "off", Pipeline{name_, 1});
  }

  void add(const char* group, std::string label, const Step& step) {
    Result<Applied> applied = apply_step(schedule_, step);
    steps_.push_back({group, std::move(label), to_string(step)});
    if (!applied) steps_.back().refusal = std::move(applied.error());
  }

  [[nodiscard]] std::string free_name(std::string_view ending) const {
    return unused_name(schedule_, cat(name_, "_", ending));
  }

  const Schedule& schedule_;
  const Target& target_;
  TensorId tensor_;
  std::string name_;
  std::vector<SuggestedStep> steps_;
};

}  // namespace

Step moving_axis(const Schedule& schedule, TensorId tensor, size_t from, size_t to) {
  const Domain domain = viz::domain_of(schedule, tensor);
  std::vector<AxisId> order = domain.loops;
  order.erase(order.begin() + static_cast<ptrdiff_t>(from));
  order.insert(order.begin() + static_cast<ptrdiff_t>(to), domain.loops[from]);
  return Reorder{schedule.tensors[tensor].name, loop_refs(domain, order)};
}

Suggestions suggest_steps(const Schedule& schedule, const Target& target, TensorId tensor, int position) {
  Menu menu(schedule, target, tensor);
  // An input has no loops of its own, so its axes offer what the whole of it does.
  const bool whole = position < 0 || !schedule.tensors[tensor].stage;
  return {tensor, position, whole ? menu.for_tensor() : menu.for_axis(position)};
}

}  // namespace fusescope
