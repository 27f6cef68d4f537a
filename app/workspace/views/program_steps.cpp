#include "workspace/views/program_steps.h"

#include <algorithm>

#include "viz/tensor_text.h"

namespace fusescope {
namespace {

bool has_magic_zero(const CodeView& view, const SourceLine& line) {
  if (line.statement == nullptr || line.kernel < 0) return false;
  const ir::Block& body = view.program->kernels[line.kernel].body;
  const auto* zero = body.front().as<ir::MagicZero>();
  return zero != nullptr && (line.statement->as<ir::MagicZero>() != nullptr ||
                             std::ranges::any_of(line.spans, [&](const Span& span) {
                               return mentions(span.expr, zero->symbol);
                             }));
}

}  // namespace

bool ProgramStep::fixes(const Expr& extent) const {
  return mentions(extent, [&](const Symbol& symbol) {
    return symbol.kind == SymbolKind::Size && std::ranges::contains(sizes, symbol.name);
  });
}

bool ProgramStep::shapes(const Schedule& schedule, const CodeView& view, const SourceLine& line) const {
  if (magic_zero) return has_magic_zero(view, line);
  if (line.statement == nullptr) {
    const std::string_view text =
        view.listing.line_text(static_cast<int>(&line - view.listing.lines.data()) + 1);
    return text.contains("specialized") && std::ranges::any_of(sizes, [&](const std::string& size) {
             return text.contains(cat(' ', size, " == "));
           });
  }
  const std::optional<AxisRef> own = axis_of(schedule, line.origin);
  if (own && line.statement->as<ir::For>() != nullptr)
    return fixes(viz::domain_of(schedule, own->first).axes[own->second].extent);
  if (const auto* allocate = line.statement->as<ir::Allocate>()) {
    const TensorId tensor = view.program->buffers[allocate->buffer].tensor;
    if (!tensor || !schedule.tensors[tensor].stage) return false;
    const Stage& stage = schedule.stages[schedule.tensors[tensor].stage];
    return !stage.placement.folded &&
           std::ranges::any_of(
               std::span(stage.domain.loops).subspan(stage.placement.position), [&](AxisId loop) {
                 return !stage.domain.axes[loop].is_reduction() && fixes(stage.domain.axes[loop].extent);
               });
  }
  return std::ranges::any_of(line.spans, [&](const Span& span) {
    if (!span.buffer) return false;
    const ir::Buffer& buffer = view.program->buffers[span.buffer];
    return buffer.role != ir::Role::Temporary && buffer.tensor &&
           buffer.tensor.index() < schedule.fusion->tensors.size() &&
           std::ranges::any_of(
               strides_of(*schedule.fusion, buffer.tensor),
               [&](const Expr& stride) { return fixes(stride); });
  });
}

std::vector<ProgramStep> program_steps(std::span<const Schedule* const> schedules) {
  std::vector<ProgramStep> found;
  for (int step = 0; step + 1 < std::ssize(schedules); ++step) {
    const Schedule& before = *schedules[step];
    const Schedule& after = *schedules[step + 1];
    if (before.magic_zero && !after.magic_zero)
      std::erase_if(found, [](const ProgramStep& earlier) { return earlier.magic_zero; });
    ProgramStep made{
        .step = step, .sizes = after.specialized, .magic_zero = after.magic_zero && !before.magic_zero};
    std::erase_if(made.sizes,
                  [&](const std::string& size) { return std::ranges::contains(before.specialized, size); });
    if (made.magic_zero || !made.sizes.empty()) found.push_back(std::move(made));
  }
  return found;
}

}  // namespace fusescope
