#include "model/scheduled_file.h"

#include <set>

#include "base/text.h"
#include "formats/step_notes.h"
#include "schedule/step.h"

namespace fusescope {
namespace {

FusionFile without_steps(const FusionFile& file, const std::set<size_t>& dropped) {
  FusionFile rest = file;
  StepNotes notes = step_notes(file);
  StepNotes kept;
  drop_steps(rest);
  for (size_t at = 0; at < file.schedule.size(); ++at) {
    if (dropped.contains(at)) continue;
    rest.schedule.push_back(file.schedule[at]);
    if (notes.contains(at + 1)) kept[rest.schedule.size()] = notes[at + 1];
  }
  set_step_notes(rest, kept);
  return rest;
}

}  // namespace

Result<Schedule> free_sizes(FusionFile& file, const Target& target, LoweringCache& cache) {
  std::set<size_t> dropped;
  for (size_t at = 0; at < file.schedule.size(); ++at) {
    if (!file.schedule[at].starts_with("specialize ")) continue;
    dropped.insert(at);
    const Result<Lowered> lowered =
        schedule_of(without_steps(file, dropped)).and_then([&](const Schedule& rest) {
          return lower(rest, target, {.cache = &cache});
        });
    if (!lowered || !lowered->problems.empty()) dropped.erase(at);
  }
  file = without_steps(file, dropped);
  return schedule_of(file);
}

Result<Schedule> schedule_of(const FusionFile& file) {
  Schedule schedule = unscheduled(std::make_shared<const Fusion>(file.fusion));
  for (size_t at = 0; at < file.schedule.size(); ++at) {
    Result<Applied> applied = apply_step(schedule, file.schedule[at]);
    if (!applied) {
      if (at < file.step_places.size()) applied.error().place = file.step_places[at];
      applied.error().place.path = cat("step ", at + 1, " (", file.schedule[at], ")");
      return std::unexpected(std::move(applied.error()));
    }
    schedule = std::move(applied->schedule);
  }
  return schedule;
}

Result<Schedule> schedule_anew(FusionFile& file, const Target& target, const AutoOptions& options) {
  return auto_schedule(unscheduled(std::make_shared<const Fusion>(file.fusion)), target, options)
      .transform([&](AutoSchedule written) {
        drop_steps(file);
        add_noted_steps(file, written.steps);
        return std::move(written.schedule);
      });
}

}  // namespace fusescope
