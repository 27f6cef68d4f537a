#include "workspace/views/analysis.h"

#include <algorithm>

#include "algebra/print.h"
#include "analysis/kernels/kernel_graph.h"
#include "codegen/print.h"
#include "driver/sizing.h"
#include "kernel/print.h"
#include "schedule/step.h"
#include "viz/tensor_text.h"

namespace fusescope {
namespace {

std::string definition_with_hardware(const Schedule& schedule, TensorId tensor) {
  const StageId stage = schedule.tensors[tensor].stage;
  const std::string hardware = stage ? viz::hardware_text(schedule.stages[stage]) : "";
  return cat(viz::definition_text(schedule, tensor), hardware.empty() ? "" : ", ", hardware);
}

TensorRow tensor_row(const Compilation& compilation, TensorId tensor, const Schedule* before,
                     const SizeValues& sizes) {
  const Schedule& schedule = *compilation.schedule();
  const ScheduledTensor& shown = schedule.tensors[tensor];
  TensorRow row{.tensor = tensor,
                .name = shown.name,
                .definition = definition_with_hardware(schedule, tensor),
                .type = viz::type_text(schedule, tensor),
                .is_input = !shown.stage,
                .is_output = static_cast<bool>(shown.output)};
  if (compilation.lowered()) row.plan = compilation.lowered()->tensors[tensor];
  const Domain domain = viz::domain_of(schedule, tensor);
  std::vector<LoopView> loops;
  if (shown.stage) {
    const Placement& placement = schedule.stages[shown.stage].placement;
    row.folded = placement.folded;
    row.inline_position = placement.position;
    loops = view_loops(schedule, shown.stage);
  } else {
    for (const AxisId axis : domain.loops)
      loops.push_back({.axis = axis, .extent = domain.axes[axis].extent});
  }
  const viz::StageChange change = viz::change_of(schedule, tensor, before);
  for (const LoopView& loop : loops) {
    const Axis& axis = domain.axes[loop.axis];
    row.axes.push_back({.loop = loop,
                        .name = axis.name,
                        .extent = to_string(loop.extent),
                        .value = viz::value_of(loop.extent, sizes).value_or(0),
                        .reduction = axis.is_reduction(),
                        .changed = change.loops[row.axes.size()]});
  }
  return row;
}

/// For each term, whatever a schedule adds to that.
double flops_a_term(OpKind kind) {
  using enum OpKind;
  if (is_matmul(kind) || kind == LinearRecurrence) return 2;
  // A maximum, a difference, an exponential, a sum, a logarithm and a sum.
  if (kind == Logcumsumexp) return 6;
  const bool copies = kind == Set || kind == Cast || kind == Bitcast || kind == Scatter;
  return !copies && (is_elementwise(kind) || is_reduction(kind) || is_scan(kind) || is_scatter(kind)) ? 1 : 0;
}

double count_flops(const std::shared_ptr<const Fusion>& fusion, const SizeValues& sizes) {
  double flops = 0;
  for (const Stage& stage : unscheduled(fusion).stages) {
    const Op& op = stage.parts.front().op;
    // All the ranks of a `topk` share one pass over its terms.
    double count = flops_a_term(op.kind) / static_cast<double>(op.attributes.k);
    for (const AxisId root : stage.domain.roots)
      count *= static_cast<double>(evaluate(stage.domain.axes[root].extent, sizes));
    flops += count;
  }
  return flops;
}

std::string tensors_text(const Compilation& compilation) {
  const Schedule& schedule = *compilation.schedule();
  std::string text;
  for (const StageId stage : schedule.order) {
    const Memory memory = compilation.lowered()
                              ? compilation.lowered()->tensors[schedule.stages[stage].tensor()].memory
                              : Memory::Auto;
    text +=
        cat(describe_loops(schedule, stage), memory == Memory::Auto ? "" : cat("  ", name_of(memory)), "\n");
  }
  return text;
}

}  // namespace

std::vector<TensorRow> tensor_rows(const Compilation& compilation, const Schedule* before) {
  const SizeValues sizes = compilation.schedule()->fusion->size_values();
  std::vector<TensorRow> rows;
  for (const TensorId tensor : viz::tensors_in_order(*compilation.schedule())) {
    rows.push_back(tensor_row(compilation, tensor, before, sizes));
  }
  return rows;
}

Analysis analyse(const Compilation& compilation, const Schedule* before) {
  const Fusion& fusion = *compilation.schedule()->fusion;
  const SizeValues sizes = fusion.size_values();
  Analysis analysis{.schedule = compilation.schedule(),
                    .lowered = compilation.lowered(),
                    .tensors = tensor_rows(compilation, before),
                    .problems = compilation.problems(),
                    .bytes = least_bytes_moved(fusion),
                    .flops = count_flops(compilation.schedule()->fusion, sizes),
                    .matmul_flops = matmul_flops(*compilation.schedule())};
  if (compilation.lowered()) {
    analysis.kernel_of = kernels_of_tensors(*compilation.schedule(), *compilation.lowered());
    analysis.notes = compilation.lowered()->notes;
    for (const std::string_view pass : pass_names()) analysis.passes.emplace_back(pass);
    if (compilation.lowered()->program.broken) analysis.passes.emplace_back(what_if_pass);
  }
  return analysis;
}

Preview preview_step(const Compilation& before, const std::string& step) {
  Result<Applied> applied = apply_step(*before.schedule(), step);
  if (!applied) return {.step = step, .refusal = std::move(applied.error())};
  const Compilation after = before.of(std::move(applied->schedule));
  Preview preview{.step = step,
                  .tensors = tensor_rows(after, before.schedule().get()),
                  .problems = after.problems(),
                  .notes = std::move(applied->notes)};
  std::erase_if(preview.tensors, [&](const TensorRow& row) {
    if (viz::change_of(*after.schedule(), row.tensor, before.schedule().get()).any()) return false;
    return !before.lowered() || before.lowered()->tensors[row.tensor].memory == row.plan.memory;
  });
  return preview;
}

Comparison compare(const Compilation& left, const Compilation& right) {
  return {.steps = diff_lines(join(left.schedule()->steps, "\n"), join(right.schedule()->steps, "\n")),
          .tensors = diff_lines(tensors_text(left), tensors_text(right)),
          .loops = diff_lines(left.loops().text, right.loops().text),
          .cuda = diff_lines(left.cuda().text, right.cuda().text)};
}

}  // namespace fusescope
