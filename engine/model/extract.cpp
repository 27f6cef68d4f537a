#include "model/extract.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/text.h"
#include "check/subfusion.h"
#include "formats/step_notes.h"
#include "model/scheduled_file.h"
#include "schedule/step.h"

namespace fusescope {
namespace {

/// With all that a file says of its ops and outputs.
Fusion writable(Subfusion part, const Fusion& whole) {
  Fusion& fusion = part.fusion;
  for (const Op& op : fusion.ops) {
    const OpId origin = whole.tensors[part.origins[op.out.front()]].producer;
    const bool is_original = origin && whole.ops[origin].kind == op.kind;
    fusion.written.add(is_original ? whole.written[origin] : Fields());
  }
  for (Output& output : fusion.outputs) {
    const Output* const original = whole.output_of(part.origins[output.tensor]);
    if (original != nullptr && !output.overwrites) output.stride_order = original->stride_order;
  }
  return std::move(fusion);
}

void keep_origins(FusionFile& part, const FusionFile& whole) {
  const auto entry = std::ranges::find(whole.extra, "origins", &ExtraKey::key);
  if (entry == whole.extra.end()) return;
  const auto all = nlohmann::ordered_json::parse(entry->json);
  auto kept = nlohmann::ordered_json::object();
  for (const auto& item : all.items()) {
    if (part.fusion.find(item.key())) kept[item.key()] = item.value();
  }
  part.extra.push_back({"origins", kept.dump(2)});
}

Schedule keep_steps_that_apply(FusionFile& part, const FusionFile& whole) {
  Schedule schedule = unscheduled(std::make_shared<const Fusion>(part.fusion));
  StepNotes notes = step_notes(whole);
  StepNotes kept;
  for (size_t at = 0; at < whole.schedule.size(); ++at) {
    Result<Applied> applied = apply_step(schedule, whole.schedule[at]);
    if (!applied) continue;
    schedule = std::move(applied->schedule);
    part.schedule.push_back(whole.schedule[at]);
    if (notes.contains(at + 1)) kept[part.schedule.size()] = notes[at + 1];
  }
  set_step_notes(part, kept);
  return schedule;
}

bool has_launches_of(const Compilation& part, const Compilation& whole, const Unit& unit) {
  const SizeValues sizes = whole.schedule()->fusion->size_values();
  return part.launchable() &&
         std::ranges::equal(part.lowered()->program.kernels, unit.kernels,
                            [&](const ir::Kernel& own, size_t k) {
                              return evaluate(own.launch, sizes) ==
                                     evaluate(whole.lowered()->program.kernels[k].launch, sizes);
                            });
}

}  // namespace

Result<FusionFile> extract_kernel(const FusionFile& file, const Compilation& compilation, size_t kernel) {
  const ir::Program& program = compilation.lowered()->program;
  const Fusion& whole = *compilation.schedule()->fusion;
  const std::vector<Unit> units = units_of(program, whole);
  const auto unit = std::ranges::find_if(
      units, [&](const Unit& one) { return std::ranges::contains(one.kernels, kernel); });
  ensure(unit != units.end(), "every kernel is in a unit");
  FusionFile cut{.fusion = writable(SubfusionCutter(whole, units, program).cut(*unit, {}), whole)};
  cut.fusion.name = program.kernels[kernel].name;
  // Reading it back checks it, and works out its conditions.
  Result<FusionFile> part = parse_fusion_file(to_json(cut));
  if (!part) return part;
  keep_origins(*part, file);
  const auto note = [&](std::string code, std::string message) {
    part->notes.push_back(
        {.severity = Severity::Note, .code = std::move(code), .message = std::move(message)});
  };
  if (unit->kernels.size() > 1)
    note("kernels-together",
         cat(kernel_names(program, *unit), " pass each other partial results, and stay together"));
  if (has_launches_of(compilation.of(keep_steps_that_apply(*part, file)), compilation, *unit)) return part;
  note("scheduled-anew", "the file's steps do not give this kernel alone, so Auto has scheduled it");
  return schedule_anew(*part, compilation.target()).and_then([&](const Schedule&) {
    return std::move(part);
  });
}

}  // namespace fusescope
