#include "formats/step_notes.h"

#include <algorithm>
#include <nlohmann/json.hpp>

namespace fusescope {

void set_step_note(FusionFile& file, size_t step, const std::string& note) {
  auto entry = std::ranges::find(file.extra, "notes", &ExtraKey::key);
  if (entry == file.extra.end()) entry = file.extra.insert(entry, {"notes", "{}"});
  auto notes = nlohmann::ordered_json::parse(entry->json);
  if (!notes.is_object()) return;  // The window says what is wrong with it, and nothing of it is lost.
  notes[std::to_string(step)] = note;
  entry->json = "{";
  for (const auto& [number, text] : notes.items()) {
    entry->json += entry->json.size() > 1 ? ",\n    " : "\n    ";
    entry->json += nlohmann::json(number).dump() + ": " + text.dump();
  }
  entry->json += "\n  }";
}

void add_noted_steps(FusionFile& file, std::span<const NotedStep> steps) {
  for (const NotedStep& added : steps) {
    file.schedule.push_back(added.step);
    set_step_note(file, file.schedule.size(), added.note);
  }
}

std::string step_note(const FusionFile& file, size_t step) {
  const auto entry = std::ranges::find(file.extra, "notes", &ExtraKey::key);
  if (entry == file.extra.end()) return {};
  const auto notes = nlohmann::ordered_json::parse(entry->json);
  const auto note = notes.find(std::to_string(step));
  return note != notes.end() && note->is_string() ? note->get<std::string>() : "";
}

void drop_steps(FusionFile& file) {
  file.schedule.clear();
  file.step_places.clear();
  std::erase_if(file.extra, [](const ExtraKey& extra) { return extra.key == "notes"; });
}

}  // namespace fusescope
