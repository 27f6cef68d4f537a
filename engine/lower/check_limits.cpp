#include "lower/check_limits.h"

#include <algorithm>
#include <bit>

#include "base/text.h"
#include "kernel/shared_layout.h"
#include "lower/passes/list_parameters.h"
#include "lower/plan/clusters.h"
#include "lower/rewriting.h"
#include "schedule/axis_names.h"
#include "schedule/plan.h"
#include "schedule/step_kinds.h"
#include "schedule/step_text.h"
#include "target/fragments.h"

namespace fusescope::lowering {
namespace {

constexpr int fewest_registers = 16;

class LimitChecker {
 public:
  LimitChecker(const Plan& plan, ir::Program& program, size_t kernel, Findings& findings)
      : plan_(plan),
        target_(plan.target),
        program_(program),
        kernel_(program.kernels[kernel]),
        findings_(findings) {
    // Those that only copy or fill an output come last, and have no stages.
    if (kernel < plan.kernels.size()) stages_ = plan.kernels[kernel].stages;
  }

  void check() {
    bool sizes_fit = true;
    for (const Parallel type : launch_dimensions) sizes_fit = check_dimension(type) && sizes_fit;
    const Expr threads = product(std::span(kernel_.launch).last(3));
    const Expr shared = shared_layout(program_, kernel_).bytes;
    sizes_fit = sizes_fit && check_threads(threads);
    sizes_fit = check_shared(shared) && sizes_fit;
    check_local();
    if (sizes_fit) check_launch_bounds(threads, shared);
    if (sizes_fit && kernel_.cooperative) check_resident(threads, shared);
    if (kernel_.cooperative) check_no_cluster();
    if (sizes_fit) check_accumulators(threads);
  }

 private:
  struct Bound {
    StageId stage;
    Origin origin;
    int64_t extent = 0;
  };

  bool is_within(const Expr& amount, int64_t limit, std::string_view reason) {
    require(program_, less_equal(amount, limit), reason, true);
    return plan_.value_of(amount) <= limit;
  }

  /// The axis that sets the launch size of a dimension.
  [[nodiscard]] Bound largest_axis(Parallel type) const {
    Bound largest;
    for (const StageId stage : stages_) {
      const RunDomain& domain = plan_.stages[stage].domain;
      for (int depth = 0; depth < plan_.loop_count(stage); ++depth) {
        if (plan_.loop(stage, depth).parallel != type || !domain.own[domain.loops[depth]]) continue;
        const int64_t extent = plan_.value_of(domain.loop(depth).extent);
        if (extent >= largest.extent) largest = {stage, plan_.origin_of(stage, domain.loops[depth]), extent};
      }
    }
    return largest;
  }

  [[nodiscard]] std::string text_of(const Bound& bound) const {
    return axis_text(plan_.schedule, bound.stage, bound.origin.axis);
  }

  /// A split leaves the type with the half of the given size.
  [[nodiscard]] Fix split_fix(const Bound& bound, Parallel type, int64_t size) const {
    const AxisId axis = bound.origin.axis;
    const LoopRef loop = axis ? loop_ref(plan_.schedule.stages[bound.stage].domain, axis) : LoopRef(-1);
    return fix_by(steps::Split{plan_.schedule.name_of(bound.stage), loop, size, is_block(type)},
                  cat("leaves ", size, " on ", name_of(type), ", and the rest to a serial loop"));
  }

  bool check_dimension(Parallel type) {
    const Expr& size = kernel_.launch[index_of(type)];
    const int64_t limit = target_.max_launch[index_of(type)];
    if (is_within(size, limit, cat(launch_size_names[index_of(type)], " has a limit"))) return true;
    const Bound bound = largest_axis(type);
    const std::string amount = cat(plan_.value_of(size), is_block(type) ? " blocks" : " threads", " along ",
                                   name_of(type), ", and ", target_.name, " allows ", limit);
    if (!bound.stage)
      findings_.problem("launch-too-large", cat(kernel_.reason, ", in a kernel that needs ", amount), {});
    if (bound.stage)
      findings_.problem("launch-too-large", cat(text_of(bound), " needs ", amount), {bound.origin},
                        {split_fix(bound, type, is_block(type) ? limit : std::min<int64_t>(limit, 256))});
    return false;
  }

  bool check_threads(const Expr& threads) {
    if (is_within(threads, target_.max_threads_per_block, "a block's threads have a limit")) return true;
    std::vector<std::string> parts;
    std::vector<Origin> highlights;
    std::vector<Fix> fixes;
    for (const Parallel type : std::span(launch_dimensions).last(3)) {
      const Bound bound = largest_axis(type);
      if (bound.extent <= 1) continue;
      parts.push_back(cat(bound.extent, " on ", name_of(type), " for ", text_of(bound)));
      highlights.push_back(bound.origin);
      const int64_t others = plan_.value_of(threads) / plan_.value_of(kernel_.launch[index_of(type)]);
      const uint64_t room = target_.max_threads_per_block / others;
      if (room > 0) fixes.push_back(split_fix(bound, type, static_cast<int64_t>(std::bit_floor(room))));
    }
    findings_.problem("too-many-threads",
                      cat("a block would have ", plan_.value_of(threads), " threads (", join(parts, ", "),
                          "), and ", target_.name, " allows ", target_.max_threads_per_block),
                      highlights, fixes);
    return false;
  }

  [[nodiscard]] int64_t bytes_of(ir::BufferId id) const {
    return plan_.value_of(program_.buffers[id].size * size_of(program_.buffers[id].type));
  }

  /// The deepest pipelines that save `excess` bytes, if all are cut to that depth. It names the largest.
  [[nodiscard]] std::vector<Fix> fewer_stages(std::span<const ir::BufferId> buffers, int64_t excess) const {
    const auto stages_of = [&](ir::BufferId id) { return program_.buffers[id].stages; };
    for (int depth = stages_of(std::ranges::max(buffers, {}, stages_of)) - 1; depth >= 1; --depth) {
      const auto saved_by = [&](ir::BufferId id) {
        return bytes_of(id) / stages_of(id) * std::max(stages_of(id) - depth, 0);
      };
      int64_t saved = 0;
      for (const ir::BufferId id : buffers) saved += saved_by(id);
      if (saved < excess) continue;
      const ir::BufferId most = std::ranges::max(buffers, {}, saved_by);
      return {fix_by(
          steps::Pipeline{plan_.schedule.tensors[program_.buffers[most].tensor].name, depth},
          saved_by(most) >= excess ? "makes it fit" : "makes it fit, if the other tiles get as many stages")};
    }
    return {};
  }

  void report_memory(std::string_view code, std::span<const ir::BufferId> buffers, int64_t total,
                     int64_t limit) {
    const ir::BufferId id = std::ranges::max(buffers, {}, [&](ir::BufferId one) { return bytes_of(one); });
    const ir::Buffer& largest = program_.buffers[id];
    std::vector<Fix> fixes;
    if (largest.stages > 1 || largest.tma_use != ir::TmaUse::None) {
      fixes = fewer_stages(buffers, total - limit);
    } else if (largest.tensor) {
      const std::string& name = plan_.schedule.name_of(plan_.schedule.tensors[largest.tensor].stage);
      fixes = {fix_by(steps::InlineMost{{name}}, "stores only what one iteration needs"),
               fix_by(steps::SetMemory{name, Memory::Auto}, "puts it where it fits")};
    }
    findings_.problem(
        code,
        cat(largest.memory == Memory::Local ? "a thread" : "a block", " would need ", byte_count(total),
            " of ", name_of(largest.memory), " memory, ", byte_count(bytes_of(id)), " of it for `",
            largest.name, "`, and ", target_.name, " allows ", byte_count(limit)),
        {largest.origin}, fixes);
    std::vector<ir::BufferId> sizable(buffers.begin(), buffers.end());
    std::erase_if(sizable, [&](ir::BufferId one) {
      return program_.buffers[one].reuses || bytes_of(one) * 50 < total;
    });
    if (sizable.size() < 2 || findings_.problems.back().code != code) return;
    findings_.problems.back().notes = {join(sizable, "; ", [&](ir::BufferId one) {
      const ir::Buffer& buffer = program_.buffers[one];
      return cat('`', buffer.name, "` takes ", buffer.stages > 1 ? cat(buffer.stages, " stages of ") : "",
                 byte_count(bytes_of(one) / buffer.stages));
    })};
  }

  bool check_shared(const Expr& bytes) {
    if (is_within(bytes, target_.max_shared_per_block, "shared memory has a limit")) return true;
    report_memory("shared-too-large", allocated_shared(program_, kernel_.body), plan_.value_of(bytes),
                  target_.max_shared_per_block);
    return false;
  }

  void check_local() {
    std::vector<ir::BufferId> locals;
    Expr bytes;
    ir::for_each_statement(kernel_.body, [&](const ir::Statement& statement) {
      const auto* allocate = statement.as<ir::Allocate>();
      if (allocate == nullptr) return;
      const ir::Buffer& buffer = program_.buffers[allocate->buffer];
      if (buffer.memory != Memory::Local || buffer.reuses || buffer.size.is(1) ||
          std::ranges::contains(locals, allocate->buffer))
        return;
      locals.push_back(allocate->buffer);
      bytes = bytes + buffer.size * size_of(buffer.type);
    });
    if (bytes.constant() > target_.max_local_per_thread)
      report_memory("local-too-large", locals, bytes.constant(), target_.max_local_per_thread);
  }

  void check_launch_bounds(const Expr& threads, const Expr& shared) {
    for (const StageId stage : plan_.schedule.order) {
      const int wanted = plan_.schedule.stages[stage].resident_blocks;
      if (wanted == 0 || !std::ranges::contains(stages_, stage)) continue;
      const int room = blocks_per_multiprocessor(target_, plan_.value_of(threads), fewest_registers,
                                                 plan_.value_of(shared));
      const std::string subject = cat("the kernel of ", plan_.quoted(stage));
      if (!threads.is_constant()) {
        findings_.note("launch-bounds-unused",
                       cat(subject, " gets no launch bounds, since its block's size is not a constant"),
                       plan_.origin_of(stage), specialize_fix(threads, "makes it one"));
      } else if (wanted > room) {
        findings_.problem(
            "launch-bounds-too-high",
            cat(subject, " asks for ", wanted, " blocks on a multiprocessor, and with ", threads.constant(),
                " threads and ", byte_count(plan_.value_of(shared)), " of shared memory each, ", target_.name,
                " holds ", room),
            {plan_.origin_of(stage)},
            {fix_by(steps::LaunchBounds{plan_.schedule.name_of(stage), room}, "asks for as many as fit")});
      } else {
        kernel_.resident_blocks = std::max(kernel_.resident_blocks, wanted);
      }
    }
  }

  /// A wgmma's sums cannot spill, and the compiler wants room for one within an even share of the registers.
  void check_accumulators(const Expr& threads) {
    constexpr int other_registers = 26;
    const int64_t all = plan_.value_of(threads) * std::max(kernel_.resident_blocks, 1);
    const int64_t share = target_.registers_per_multiprocessor / all / 8 * 8;
    for (const StageId stage : stages_) {
      const std::optional<MatmulPlan>& product = plan_.stages[stage].matmul;
      if (!product || product->instruction.family != MatrixFamily::Wgmma) continue;
      const MatrixShape shape = product->instruction.shape;
      if (accumulators_of(shape) + other_registers <= share) continue;
      findings_.problem(
          "too-many-registers",
          cat(plan_.quoted(stage), " needs ", accumulators_of(shape) + other_registers,
              " registers for a wgmma ", to_string(shape), ", and with ", all,
              " threads on a multiprocessor each has ", share, "; take a narrower one, or fewer threads"),
          {plan_.origin_of(stage)},
          {fix_by(steps::Tensorize{plan_.schedule.name_of(stage)}, "makes its loops plain ones")});
    }
  }

  void check_no_cluster() {
    for (const StageId stage : stages_) {
      const StageRun& run = plan_.stages[stage];
      if (!run.in_cluster && !(run.tma && run.tma->sharing)) continue;
      findings_.problem(
          "cluster-in-waiting-grid",
          cat(plan_.quoted(stage), " needs a cluster, in a kernel whose blocks also wait for the whole grid"),
          {plan_.origin_of(stage)},
          {run.in_cluster ? leave_cluster(plan_, stage)
                          : fix_by(steps::Multicast{.tensor = plan_.schedule.name_of(stage), .off = true},
                                   "lets each block load its own")});
    }
  }

  /// Launch bounds keep the registers low enough. They need a constant block, so a run checks once more.
  void check_resident(const Expr& threads, const Expr& shared) {
    const Expr blocks = product(std::span(kernel_.launch).first(3));
    const int64_t room =
        int64_t{target_.multiprocessors} *
        blocks_per_multiprocessor(target_, plan_.value_of(threads), fewest_registers, plan_.value_of(shared));
    if (is_within(blocks, room, "all blocks must be resident")) {
      const auto each = static_cast<int>(plan_.value_of(ceil_div(blocks, target_.multiprocessors)));
      if (each > 1) kernel_.resident_blocks = std::max(kernel_.resident_blocks, each);
      return;
    }
    Origin cause;
    ir::for_each_statement(kernel_.body, [&](const ir::Statement& statement) {
      const auto* barrier = statement.as<ir::Barrier>();
      if (!cause.tensor && barrier != nullptr && barrier->scope == ir::Sharing::Grid)
        cause = statement.origin;
    });
    if (!cause.tensor) return;
    const StageId stage = plan_.schedule.tensors[cause.tensor].stage;
    findings_.problem(
        "grid-not-resident",
        cat("blocks wait for each other to share ", plan_.quoted(stage), ", so all ", plan_.value_of(blocks),
            " must run at once, and ", target_.card, " holds at most ", room, " of them"),
        {cause}, {fix_by(steps::Cut{plan_.schedule.name_of(stage)}, "passes it on through a second kernel")});
  }

  const Plan& plan_;
  const Target& target_;
  ir::Program& program_;
  ir::Kernel& kernel_;
  Findings& findings_;
  std::span<const StageId> stages_;
};

}  // namespace

ir::Program check_limits(ir::Program program, const Plan& plan, Findings& findings) {
  for (size_t kernel = 0; kernel < program.kernels.size(); ++kernel) {
    if (!is_idle(program.kernels[kernel])) LimitChecker(plan, program, kernel, findings).check();
  }
  return program;
}

}  // namespace fusescope::lowering
