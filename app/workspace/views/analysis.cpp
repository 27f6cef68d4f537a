#include "workspace/views/analysis.h"

#include <algorithm>

#include "algebra/print.h"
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

TensorRow tensor_row(const Translation& translation, TensorId tensor, const Schedule* before,
                     const SizeValues& sizes) {
  const Schedule& schedule = *translation.schedule;
  const ScheduledTensor& shown = schedule.tensors[tensor];
  TensorRow row{.tensor = tensor,
                .name = shown.name,
                .definition = definition_with_hardware(schedule, tensor),
                .type = viz::type_text(schedule, tensor),
                .is_input = !shown.stage,
                .is_output = static_cast<bool>(shown.output)};
  if (translation.lowered) row.plan = translation.lowered->tensors[tensor];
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

double count_flops(const std::shared_ptr<const Fusion>& fusion, const SizeValues& sizes) {
  double flops = 0;
  for (const Stage& stage : unscheduled(fusion).stages) {
    const OpKind kind = stage.parts.front().op.kind;
    const bool copies =
        kind == OpKind::Set || kind == OpKind::Cast || kind == OpKind::Bitcast || is_scatter(kind);
    if (copies || !(is_elementwise(kind) || is_reduction(kind))) continue;
    double count = kind == OpKind::Mma || kind == OpKind::Matmul || kind == OpKind::Linear ? 2 : 1;
    // A scan needs one operation for each result, however many terms its schedule visits.
    for (const AxisId root : is_scan(kind) ? stage.domain.logical : stage.domain.roots) {
      count *= static_cast<double>(evaluate(stage.domain.axes[root].extent, sizes));
    }
    flops += count;
  }
  return flops;
}

std::string tensors_text(const Translation& translation) {
  const Schedule& schedule = *translation.schedule;
  std::string text;
  for (const StageId stage : schedule.order) {
    const Memory memory = translation.lowered
                              ? translation.lowered->tensors[schedule.stages[stage].tensor()].memory
                              : Memory::Auto;
    text +=
        cat(describe_loops(schedule, stage), memory == Memory::Auto ? "" : cat("  ", name_of(memory)), "\n");
  }
  return text;
}

}  // namespace

std::vector<Diagnostic> Translation::problems() const {
  return failure ? std::vector{*failure} : lowered->problems;
}

std::shared_ptr<const Translation> translate(std::shared_ptr<const Schedule> schedule, const Target& target) {
  auto result = std::make_shared<Translation>(Translation{.schedule = std::move(schedule), .target = target});
  const Fusion& fusion = *result->schedule->fusion;
  if (fusion.outputs.empty()) {
    const std::string last = fusion.ops.empty() ? "" : fusion.tensors[fusion.ops.back().out.front()].name;
    result->failure = {.severity = Severity::Problem,
                       .code = "no-output",
                       .message = "the fusion has no output yet",
                       .notes = {last.empty() ? "start with lines such as `size N = 4096`, `input x f32[N]`, "
                                                "`y = exp(x)` and `output y`"
                                              : cat("declare one, as in `output ", step_word(last), "`")}};
    return result;
  }
  try {
    Result<Lowered> lowered = lower(*result->schedule, target, {.keep_passes = true});
    if (!lowered) {
      result->failure = std::move(lowered.error());
      return result;
    }
    const auto kept = std::make_shared<const Lowered>(std::move(*lowered));
    Listing loops = print_loops(kept->loop_nest);
    result->cuda = print_cuda(kept->program, target).listing;
    result->loops = std::move(loops);
    result->lowered = kept;
  } catch (const std::exception& error) {
    result->failure = as_bug(error);
  }
  return result;
}

std::shared_ptr<const Translation> with_hand_edit(std::shared_ptr<const Translation> generated,
                                                  const std::shared_ptr<const std::string>& cuda) {
  if (!cuda) return generated;
  auto edited = std::make_shared<Translation>(*generated);
  edited->cuda = {.text = *cuda};
  return edited;
}

std::vector<TensorRow> tensor_rows(const Translation& translation, const Schedule* before) {
  const SizeValues sizes = translation.schedule->fusion->size_values();
  std::vector<TensorRow> rows;
  for (const TensorId tensor : viz::tensors_in_order(*translation.schedule)) {
    rows.push_back(tensor_row(translation, tensor, before, sizes));
  }
  return rows;
}

Analysis analyse(const Translation& translation, const Schedule* before) {
  const Fusion& fusion = *translation.schedule->fusion;
  const SizeValues sizes = fusion.size_values();
  Analysis analysis{.schedule = translation.schedule,
                    .lowered = translation.lowered,
                    .tensors = tensor_rows(translation, before),
                    .problems = translation.problems(),
                    .bytes = least_bytes_moved(fusion),
                    .flops = count_flops(translation.schedule->fusion, sizes)};
  if (translation.lowered) {
    analysis.notes = translation.lowered->notes;
    for (const PassResult& pass : translation.lowered->passes) analysis.passes.emplace_back(pass.name);
  }
  return analysis;
}

Preview preview_step(const Translation& before, const std::string& step) {
  Result<Applied> applied = apply_step(*before.schedule, step);
  if (!applied) return {.step = step, .refusal = std::move(applied.error())};
  const auto after = translate(std::make_shared<const Schedule>(std::move(applied->schedule)), before.target);
  Preview preview{.step = step,
                  .tensors = tensor_rows(*after, before.schedule.get()),
                  .problems = after->problems(),
                  .notes = std::move(applied->notes)};
  std::erase_if(preview.tensors, [&](const TensorRow& row) {
    if (viz::change_of(*after->schedule, row.tensor, before.schedule.get()).any()) return false;
    return !before.lowered || before.lowered->tensors[row.tensor].memory == row.plan.memory;
  });
  return preview;
}

Comparison compare(const Translation& left, const Translation& right) {
  return {.steps = diff_lines(join(left.schedule->steps, "\n"), join(right.schedule->steps, "\n")),
          .tensors = diff_lines(tensors_text(left), tensors_text(right)),
          .loops = diff_lines(left.loops.text, right.loops.text),
          .cuda = diff_lines(left.cuda.text, right.cuda.text)};
}

}  // namespace fusescope
