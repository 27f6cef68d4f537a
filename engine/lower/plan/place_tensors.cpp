// Registers where only the writing thread reads, else shared memory where only its block does, else global.
#include <algorithm>

#include "algebra/print.h"
#include "base/text.h"
#include "lower/plan/arguments.h"
#include "lower/plan/decisions.h"
#include "lower/plan/storage_layout.h"
#include "schedule/plan.h"
#include "schedule/step_kinds.h"
#include "schedule/step_text.h"

namespace fusescope::lowering {
namespace {

constexpr int64_t most_register_bytes = 1024;
/// Kept free of tensors that could also go elsewhere, for block reductions.
constexpr int64_t reduction_scratch_bytes = 32 * 1024;

class TensorPlacer {
 public:
  TensorPlacer(Plan& plan, StageId stage, int64_t& shared_left)
      : plan_(plan),
        id_(stage),
        stage_(plan.schedule.stages[stage]),
        run_(plan.stages[stage]),
        used_(plan.kernels[run_.kernel].used),
        shared_left_(shared_left) {}

  void place() {
    find_readers();
    if (!on_chip_.empty()) {
      plan_pipeline();
      choose_memory();
    }
    if (stage_.storage.memory != Memory::Auto && stage_.storage.memory != Memory::Global &&
        !later_reader_.empty()) {
      plan_.findings.problem(
          "memory-across-kernels",
          cat(plan_.quoted(id_), " is in ", name_of(stage_.storage.memory), " memory, but `", later_reader_,
              "` reads it in a later kernel (", later_reason_, ')'),
          {plan_.origin_of(id_)},
          {auto_fix(), fix_by(steps::InlineMost{{plan_.schedule.name_of(id_)}},
                              "computes it inside its readers' loops")});
    }
    check_async();
    for (const TensorId tensor : stage_.results()) add_buffers(tensor);
  }

 private:
  void find_readers() {
    run_.storage_depth = plan_.loop_count(id_);
    for (const Use& use : plan_.nest.stages[id_].uses) {
      const StageRun& reader = plan_.stages[use.reader];
      const TensorId tensor = plan_.read(use).tensor;
      std::vector<TensorId>& tensors = reader.kernel == run_.kernel ? on_chip_ : global_;
      if (!std::ranges::contains(tensors, tensor)) tensors.push_back(tensor);
      if (reader.kernel != run_.kernel) {
        later_reader_ = plan_.schedule.name_of(use.reader);
        later_reason_ = plan_.program.kernels[reader.kernel].reason;
        continue;
      }
      run_.storage_depth = std::min(run_.storage_depth, plan_.nest.stages[use.reader].links[use.read].depth);
      if (reader.crossing[use.read] - crossing_) crossing_reader_ = use.reader;
      crossing_ = crossing_ | reader.crossing[use.read];
    }
    if (stage_.parts.front().is_running)
      run_.storage_depth = std::min(run_.storage_depth, plan_.nest.stages[id_].reduction_depth());
    for (const TensorId tensor : stage_.results()) {
      const Border& border = plan_.slice.borders[tensor];
      if (border.later_reader.empty()) continue;
      global_.push_back(tensor);
      later_reader_ = border.later_reader;
      later_reason_ = border.later_reason;
    }
  }

  void plan_pipeline() {
    if (stage_.storage.pipeline_depth < 2) return;
    int level = run_.storage_depth - 1;
    const auto is_sequential = [&](Parallel type) { return !is_launched(type) && !is_vector(type); };
    while (level >= 0 && !is_sequential(plan_.loop(id_, level).parallel)) --level;
    const Fix off = fix_by(steps::Pipeline{plan_.schedule.name_of(id_), 1}, "switches the pipeline off");
    const auto refuse = [&](const auto&... cause) {
      plan_.findings.problem("pipeline-impossible", cat(plan_.quoted(id_), " is pipelined, but ", cause...),
                             {plan_.origin_of(id_)}, {off});
    };
    if (level < 0) return refuse("it is not inlined in a serial loop that it could run ahead of");
    if (crossing_ & Dimensions::blocks()) return refuse("other blocks read it");
    const StageNest& planned = plan_.nest.stages[id_];
    for (size_t k = 0; k < planned.links.size(); ++k) {
      if (planned.links[k].depth <= level) continue;
      return refuse("it reads `", plan_.schedule.tensors[planned.reads.reads[k].tensor].name,
                    "`, which is computed inside the same loop");
    }
    if (run_.indices.loops[level].is_constant() || stage_.is_reduction()) return;
    run_.storage_depth = level + 1;
    run_.pipeline_depth = stage_.storage.pipeline_depth;
  }

  [[nodiscard]] StorageLayout layout_in(Memory memory) const {
    const Dimensions all = Dimensions::blocks() | Dimensions::threads();
    if (memory == Memory::Local) return choose_layout(plan_, id_, run_.storage_depth, all, {});
    // Blocks that never read each other's elements each get a copy, however their loops lie.
    const Dimensions apart = Dimensions::blocks() - crossing_;
    StorageLayout layout =
        choose_layout(plan_, id_, run_.storage_depth, memory == Memory::Shared ? Dimensions::blocks() : apart,
                      Dimensions::threads());
    if (memory == Memory::Global) layout.copies = apart;
    return layout;
  }

  [[nodiscard]] Expr elements_in(const StorageLayout& layout) const {
    return place_in(plan_, id_, layout, run_.indices.of).size * run_.pipeline_depth;
  }

  [[nodiscard]] int64_t bytes_of(const Expr& elements) const {
    int64_t each = 0;
    for (const TensorId tensor : on_chip_) each += size_of(plan_.schedule.tensors[tensor].dtype);
    return plan_.value_of(elements * each);
  }

  [[nodiscard]] Fix auto_fix() const {
    return fix_by(steps::SetMemory{plan_.schedule.name_of(id_), Memory::Auto}, "lets its readers decide");
  }

  [[nodiscard]] std::string crossing_text(Dimensions among) const {
    for (int depth = 0; depth < plan_.loop_count(id_); ++depth) {
      const Parallel type = plan_.loop(id_, depth).parallel;
      if (!(crossing_ & among).has(type)) continue;
      return cat(plan_.quoted(crossing_reader_), " reads what other ", is_block(type) ? "blocks" : "threads",
                 " computed along ",
                 axis_text(plan_.schedule, id_, plan_.origin_of(id_, run_.domain.loops[depth]).axis),
                 ", which is ", name_of(type));
    }
    return {};
  }

  /// Why the tensor cannot be in registers whatever its size, and what would change that.
  std::string obstacle_to_registers(const Expr& elements) {
    // An instruction's operand also crosses along threads that it has no loop for, which each make all of it.
    if (std::string crossing =
            crossing_text(crossing_ & Dimensions::blocks() ? Dimensions::blocks() : Dimensions::threads());
        !crossing.empty()) {
      choice_.fixes = {
          fix_by(steps::Propagate{plan_.schedule.name_of(crossing_reader_), {plan_.schedule.name_of(id_)}},
                 "gives it the loops of its reader"),
          fix_by(
              steps::ParallelizeLike{plan_.schedule.name_of(crossing_reader_), {plan_.schedule.name_of(id_)}},
              "gives it the threads of its reader")};
      return crossing;
    }
    if (elements.is_constant()) return {};
    if (stage_.placement.is_inlined()) choice_.fixes = specialize_fix(elements, "makes its size a constant");
    if (!stage_.placement.is_inlined())
      choice_.fixes = {
          fix_by(steps::InlineMost{{plan_.schedule.name_of(id_)}}, "stores only what one iteration needs")};
    return cat("a thread's part, ", to_string(elements), " elements, is not a constant");
  }

  /// It is of no use in any other memory. So if it does not fit, its size is the problem to report.
  [[nodiscard]] bool is_hardware_tile() const {
    const auto needs_tile = [&](const Use& use) {
      const Stage& reader = plan_.schedule.stages[use.reader];
      const auto is_ldmatrix = [&](const Read& read) {
        return read.kind == Read::Kind::Folded &&
               plan_.schedule.stages[plan_.schedule.tensors[read.tensor].stage].via == CopyVia::Ldmatrix;
      };
      return (reader.via == CopyVia::Tma && plan_.stages[use.reader].kernel == run_.kernel) ||
             (reader.tensorized && stage_.storage.swizzle > 0 &&
              (reader.tensorized->instruction.family == MatrixFamily::Wgmma ||
               std::ranges::any_of(plan_.nest.stages[use.reader].reads.reads, is_ldmatrix)));
    };
    return stage_.placement.is_inlined() && (stage_.via == CopyVia::Tma || stage_.via == CopyVia::CpAsync ||
                                             std::ranges::any_of(plan_.nest.stages[id_].uses, needs_tile));
  }

  void choose_memory() {
    const Expr per_thread = elements_in(layout_in(Memory::Local));
    const Expr per_block = elements_in(layout_in(Memory::Shared));
    const bool crosses_blocks = bool(crossing_ & Dimensions::blocks());
    std::string obstacle = obstacle_to_registers(per_thread);
    Memory memory = stage_.storage.memory;
    if ((memory == Memory::Local && !obstacle.empty()) || (memory == Memory::Shared && crosses_blocks)) {
      std::vector<Fix> fixes = choice_.fixes;
      fixes.push_back(auto_fix());
      plan_.findings.problem("memory-out-of-reach",
                             cat(plan_.quoted(id_), " is in ", name_of(memory), " memory, but ", obstacle),
                             {plan_.origin_of(id_)}, fixes);
      memory = Memory::Auto;
    }
    if (memory != Memory::Auto) {
      choice_.reason = cat(plan_.slice.step_name(stage_.storage.step), " asks for it");
      choice_.fixes.clear();
    } else {
      if (obstacle.empty() && stage_.via == CopyVia::CpAsync) obstacle = "cp.async writes shared memory";
      if (obstacle.empty() && stage_.via == CopyVia::Tma) obstacle = "TMA writes shared memory";
      if (obstacle.empty() && bytes_of(per_thread) > most_register_bytes) {
        obstacle = cat("a thread's part, ", byte_count(bytes_of(per_thread)), ", is too much for registers");
        choice_.fixes = {
            fix_by(steps::InlineMost{{plan_.schedule.name_of(id_)}}, "stores only what one iteration needs")};
      }
      // A general kernel keeps what grows with the sizes out of shared memory, if it has the choice.
      const bool may_outgrow =
          plan_.options.general && !per_block.is_constant() && stage_.via != CopyVia::CpAsync;
      const bool fits = (bytes_of(per_block) <= shared_left_ || is_hardware_tile()) && !may_outgrow;
      memory = obstacle.empty() ? Memory::Local : fits && !crosses_blocks ? Memory::Shared : Memory::Global;
      choice_.reason = obstacle.empty() ? "only the thread that computes an element reads it" : obstacle;
      if (memory == Memory::Global && !crosses_blocks) {
        choice_.reason +=
            cat(", and a block's ", byte_count(bytes_of(per_block)), " do not fit in shared memory");
      }
    }
    if (memory == Memory::Shared) shared_left_ -= bytes_of(per_block);
    choice_.memory = memory;
    run_.on_chip = layout_in(memory);
    if (memory == Memory::Local) run_.on_chip.swizzle = run_.on_chip.panel = 0;
    choice_.elements = elements_in(run_.on_chip);
    // Where each element has one place in global memory, that place serves all readers.
    const bool in_one_place = memory == Memory::Global && run_.domain.exactly_once() &&
                              run_.pipeline_depth == 1 && !((used_ & Dimensions::blocks()) - run_.iterated) &&
                              !overwrites_input() &&
                              (stage_.storage.layout.empty() || run_.domain.depth == 0);
    if (!in_one_place) run_.memory = memory;
  }

  [[nodiscard]] bool overwrites_input() const {
    return std::ranges::any_of(on_chip_, [&](TensorId tensor) {
      const ir::BufferId global = plan_.buffers[tensor].global;
      return global && plan_.program.buffers[global].role == ir::Role::InOut;
    });
  }

  void check_async() {
    if (stage_.via != CopyVia::CpAsync) return;
    const std::vector<Read>& reads = plan_.nest.stages[id_].reads.reads;
    const auto is_global = [&](const Read& read) {
      const StageId producer = plan_.schedule.tensors[read.tensor].stage;
      return read.kind != Read::Kind::Stored || !producer || plan_.stages[producer].kernel != run_.kernel;
    };
    std::string cause;
    if (run_.memory != Memory::Shared || !global_.empty() || plan_.schedule.is_output(id_))
      cause = "it is not stored in shared memory alone";
    if (!std::ranges::all_of(reads, is_global)) cause = "what it copies is computed in the same kernel";
    if (!plan_.target.has_async_copies()) cause = cat(plan_.target.name, " has no such instruction");
    run_.async = cause.empty();
    if (run_.async) return;
    std::vector<Fix> fixes = {
        fix_by(steps::InlineMost{{plan_.schedule.name_of(id_)}}, "copies one tile at a time"), auto_fix()};
    for (const Read& read : reads) {
      if (!is_global(read))
        fixes.push_back(fix_by(steps::Cut{plan_.schedule.name_of(plan_.schedule.tensors[read.tensor].stage)},
                               "puts that in global memory first"));
    }
    fixes.push_back(fix_by(steps::Fold{{plan_.schedule.name_of(id_)}}, "does without the copy"));
    plan_.findings.problem(
        "async-impossible",
        cat(plan_.quoted(id_), " is copied by cp.async, from global to shared memory, but ", cause),
        {plan_.origin_of(id_)}, fixes);
  }

  [[nodiscard]] ir::Sharing sharing() const {
    if (crossing_ & Dimensions::blocks()) return ir::Sharing::Grid;
    // Where a stage has no loop for a thread dimension, the first thread stores for all.
    return crossing_ || run_.lanes_in_row > 1 || ((used_ & Dimensions::threads()) - run_.iterated)
               ? ir::Sharing::Block
               : ir::Sharing::Thread;
  }

  void add_buffers(TensorId id) {
    const ScheduledTensor& tensor = plan_.schedule.tensors[id];
    TensorBuffers& buffers = plan_.buffers[id];
    Origin origin = plan_.origin_of(id_);
    origin.tensor = id;
    origin.step = std::max({origin.step, stage_.storage.step, stage_.placement.step});
    const auto add = [&](Memory memory, const Expr& size) {
      return plan_.program.buffers.add({.name = tensor.name,
                                        .type = tensor.dtype,
                                        .memory = memory,
                                        .size = max(size, 1),
                                        .tensor = id,
                                        .origin = origin});
    };
    const bool is_on_chip = std::ranges::contains(on_chip_, id);
    const bool is_global =
        tensor.output || std::ranges::contains(global_, id) || (is_on_chip && run_.memory == Memory::Auto);
    if (is_global && !buffers.global) {
      const bool has_layout = !stage_.storage.layout.empty() && !tensor.output && !tensor.shape.empty();
      if (has_layout) run_.global = choose_layout(plan_, id_, 0, {}, {});
      if (!has_layout) buffers.strides = row_major_strides(run_.domain.shape);
      buffers.global =
          add(Memory::Global, has_layout ? place_in(plan_, id_, run_.global, run_.indices.of).size
                                         : product(run_.domain.shape));
      if (!has_layout) plan_.program.buffers[buffers.global].shape = run_.domain.shape;
    }
    if (is_on_chip && run_.memory != Memory::Auto) {
      buffers.on_chip = add(run_.memory, choice_.elements);
      plan_.program.buffers[buffers.on_chip].shape = on_chip_shape(plan_, id_);
      plan_.program.buffers[buffers.on_chip].stages = run_.pipeline_depth;
    }
    if (buffers.on_chip && buffers.global) plan_.program.buffers[buffers.on_chip].name += "_value";
    if (is_on_chip && run_.memory != Memory::Local)
      plan_.program.buffers[buffers.on_chip ? buffers.on_chip : buffers.global].sharing = sharing();

    TensorPlan& placed = plan_.tensors[id];
    if (is_on_chip) placed = choice_;
    if (!buffers.on_chip && buffers.global) placed.elements = plan_.program.buffers[buffers.global].size;
    if (!is_on_chip && is_global) {
      placed.memory = Memory::Global;
      placed.reason = tensor.output ? "an output" : cat('`', later_reader_, "` reads it in a later kernel");
    } else if (is_on_chip && (tensor.output || std::ranges::contains(global_, id))) {
      placed.reason +=
          tensor.output ? "; it is also stored as an output" : "; it is also stored for a later kernel";
    } else if (!is_on_chip) {
      placed.reason = "nothing reads it";
    }
    placed.kernel = run_.kernel;
    if (is_on_chip) placed.swizzled_row_bytes = swizzled_row_bytes(plan_, id_);
  }

  Plan& plan_;
  StageId id_;
  const Stage& stage_;
  StageRun& run_;
  Dimensions used_;
  int64_t& shared_left_;
  std::vector<TensorId>
      on_chip_;  ///< The results that its own kernel reads, and those that a later one does.
  std::vector<TensorId> global_;
  Dimensions crossing_;
  StageId crossing_reader_;
  std::string later_reader_;
  std::string later_reason_;
  TensorPlan choice_;
};

}  // namespace

void place_tensors(Plan& plan) {
  const Schedule& schedule = plan.schedule;
  plan.buffers.resize(schedule.tensors.size());
  plan.tensors.resize(schedule.tensors.size());
  add_border_buffers(plan);
  for (const KernelRun& kernel : plan.kernels) {
    const bool reduces = std::ranges::any_of(kernel.stages, [&](StageId stage) {
      return bool(plan.stages[stage].reduced | plan.stages[stage].scanned);
    });
    int64_t shared_left = plan.target.max_shared_per_block - (reduces ? reduction_scratch_bytes : 0);
    // What the user put in shared memory comes first.
    for (const bool by_hand : {true, false}) {
      for (const StageId stage : kernel.stages) {
        if ((schedule.stages[stage].storage.memory == Memory::Shared) == by_hand)
          TensorPlacer(plan, stage, shared_left).place();
      }
    }
  }
}

}  // namespace fusescope::lowering
