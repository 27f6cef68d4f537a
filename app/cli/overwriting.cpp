#include "cli/overwriting.h"

#include <algorithm>

#include <nlohmann/json.hpp>

#include "base/files.h"
#include "base/text.h"
#include "cli/terminal.h"
#include "driver/sizing.h"
#include "export/standalone.h"
#include "formats/loops_file.h"
#include "formats/nvfuser/import.h"
#include "formats/step_notes.h"
#include "fusion/text.h"

namespace fusescope::cli {
namespace {

using Json = nlohmann::ordered_json;

/// Adds the nodes that the steps of `old` lack, and their notes. docs/history-format.md has the keys.
void add_branch(Json& history, const FusionFile& old) {
  auto& nodes = history.at("nodes").get_ref<Json::array_t&>();
  int64_t parent = 0;
  StepNotes notes = step_notes(old);
  for (size_t step = 1; step <= old.schedule.size(); ++step) {
    auto node = std::ranges::find_if(nodes, [&](const Json& known) {
      return known.contains("step") && known["step"] == old.schedule[step - 1] &&
             known.at("parent") == parent;
    });
    if (node == nodes.end()) {
      const int64_t id = nodes.empty() ? 1 : nodes.back().at("id").get<int64_t>() + 1;
      node = nodes.insert(node, Json{{"id", id}, {"parent", parent}, {"step", old.schedule[step - 1]}});
    }
    const std::string& note = notes[step];
    const std::string had =
        node->contains("note") && !(*node)["note"].is_null() ? (*node)["note"].get<std::string>() : "";
    if (!had.contains(note)) (*node)["note"] = cat(had, had.empty() ? "" : "\n", note);
    parent = node->at("id").get<int64_t>();
  }
}

void keep_in_history(FusionFile& file, const FusionFile& old) {
  auto entry = std::ranges::find(file.extra, "history", &ExtraKey::key);
  if (entry == file.extra.end()) entry = file.extra.insert(entry, {"history", "null"});
  Json history = Json::parse(entry->json);
  if (history.is_null()) history = Json::parse(R"({"current": 0, "nodes": [{"id": 0}]})");
  const Json before = history;
  add_branch(history, old);
  if (history == before) return;
  const auto member = [](const auto& item) {
    const auto line = [](const Json& node) { return "      " + node.dump(); };
    return cat(
        "    ", Json(item.key()).dump(), ": ",
        item.key() == "nodes" ? cat("[\n", join(item.value(), ",\n", line), "\n    ]") : item.value().dump());
  };
  entry->json = cat("{\n", join(history.items(), ",\n", member), "\n  }");
}

/// Whether every step of `old`, and its note, still stands in its place.
bool extends(const FusionFile& file, const FusionFile& old) {
  if (file.schedule.size() < old.schedule.size()) return false;
  StepNotes notes = step_notes(file);
  StepNotes old_notes = step_notes(old);
  for (size_t at = 0; at < old.schedule.size(); ++at) {
    if (file.schedule[at] != old.schedule[at] || !notes[at + 1].contains(old_notes[at + 1])) return false;
  }
  return true;
}

[[noreturn]] void refuse_loss(const std::string& path, std::string_view what) {
  fail({.code = "would-replace",
        .message = cat("the output would replace ", what,
                       ", which would be lost; give it another name, or add `--force`"),
        .place = {.file = path}});
}

/// Whatever the values of its sizes.
bool is_same_fusion(Fusion one, const Fusion& other) {
  if (!std::ranges::equal(one.sizes, other.sizes, {}, &Size::name, &Size::name)) return false;
  one.sizes = other.sizes;
  return to_text(one) == to_text(other);
}

/// Whether `history` has grown from `earlier` by more nodes and longer notes alone.
bool has_grown_from(Json history, Json earlier) {
  if (!history.is_object() || !earlier.is_object() || history["nodes"].size() < earlier["nodes"].size())
    return false;
  auto& nodes = history["nodes"].get_ref<Json::array_t&>();
  nodes.resize(earlier["nodes"].size());
  for (size_t at = 0; at < nodes.size(); ++at) {
    Json& was = earlier["nodes"][at];
    if (nodes[at].value("note", "").starts_with(was.value("note", "")) && nodes[at].contains("note"))
      was["note"] = nodes[at]["note"];
  }
  return history == earlier;
}

/// A file has one set of sizes, so a branch tells of its own in its last note.
FusionFile with_sizes_noted(FusionFile old, const Fusion& next) {
  if (std::ranges::equal(old.fusion.sizes, next.sizes, {}, &Size::value, &Size::value)) return old;
  const std::string had = step_notes(old)[old.schedule.size()];
  set_step_notes(old, {{old.schedule.size(),
                        cat(had, had.empty() ? "" : "\n", "Saved at ", sizes_text(old.fusion.sizes), '.')}});
  return old;
}

/// Gives `file` all that `old`, a file of the same fusion, holds besides. Returns what it has no room for.
std::optional<std::string> take_over(FusionFile& file, const FusionFile& old) {
  for (const ExtraKey& theirs : old.extra) {
    // Both are about the old steps. Their notes go where they do.
    if (theirs.key == "notes" || theirs.key == "tuning") continue;
    const auto ours = std::ranges::find(file.extra, theirs.key, &ExtraKey::key);
    if (ours == file.extra.end()) {
      file.extra.push_back(theirs);
      continue;
    }
    const Json kept = Json::parse(theirs.json);
    const Json wanted = Json::parse(ours->json);
    if (kept == wanted) continue;
    if (theirs.key == "history" && has_grown_from(wanted, kept)) continue;
    if (theirs.key != "history" || !has_grown_from(kept, wanted))
      return cat("this file's `", theirs.key, '`');
    ours->json = theirs.json;
  }
  JsonRemarks remarks = old.remarks;
  remarks.include(file.remarks);
  file.remarks = std::move(remarks);
  const std::string first = step_notes(file)[0];
  if (const std::string had = step_notes(old)[0]; !first.contains(had))
    set_step_notes(file, {{0, first.empty() || had.contains(first) ? had : cat(had, '\n', first)}});
  if (!extends(file, old)) keep_in_history(file, with_sizes_noted(old, file.fusion));
  return std::nullopt;
}

/// Also one that does not open, for a slip or a newer format.
bool looks_like_fusion_file(std::string_view text) {
  const std::string lower = lower_case(text);
  return lower.contains(R"("format")") && lower.contains(R"("ops")");
}

/// Empty for a new file, a device or a pipe.
std::string present_text(const std::string& path) {
  return file_exists(path) ? or_fail(read_file(path)) : "";
}

void refuse_if_work(const std::string& output, const std::string& present) {
  if (is_loops_path(output)) refuse_loss(output, "this `.loops` file");
  if (looks_like_fusion_file(present) || is_fusion_text(present)) refuse_loss(output, "this fusion file");
  if (present.contains("FusionDefinition") && !nvfuser::is_unedited_export(present))
    refuse_loss(output, "this nvFuser script");
}

}  // namespace

void refuse_to_replace(const std::string& input, const std::string& output) {
  if (!is_same_file(input, output)) return;
  fail({.code = "bad-argument",
        .message = cat("the output would replace the input `", input, "`; give it another name"),
        .place = {.file = output}});
}

void refuse_to_replace(const SourceOptions& source, const std::vector<std::string>& assignments,
                       const std::string& output) {
  refuse_to_replace(source.file, output);
  for (const std::string& assignment : assignments)
    refuse_to_replace(split_assignment("--input", assignment, "x=x.npy").second, output);
}

void refuse_to_replace_work(const std::string& output, bool force) {
  // One that is too large to read is no work of that kind.
  if (!force && file_exists(output)) refuse_if_work(output, read_file(output).value_or(""));
}

void refuse_to_replace_source(const std::string& output, std::string_view text, bool force) {
  if (force || !file_exists(output)) return;
  const std::string present = or_fail(read_file(output));
  refuse_if_work(output, present);
  if (present.empty() || present == text || is_unedited_standalone(present) ||
      nvfuser::is_unedited_export(present))
    return;
  refuse_loss(output, "what was written or changed by hand in this file");
}

FusionOutput::FusionOutput(const std::vector<std::string>& inputs, std::string output, bool force)
    : path_(std::move(output)), force_(force) {
  for (const std::string& input : inputs) {
    if (is_same_file(input, path_) && is_imported(present_text(input), input))
      refuse_to_replace(input, path_);
  }
}

std::string FusionOutput::text_for(const FusionFile& file) {
  if (std::string present = present_text(path_); present != written_) replaced_ = std::move(present);
  if (replaced_.empty()) return to_strict_json(file);
  const Result<FusionFile> old = parse_fusion_file(replaced_, path_);
  std::optional<std::string> lost = old ? "another fusion" : "this file's contents";
  FusionFile merged = file;
  try {
    if (old && !is_imported(replaced_, path_) && is_same_fusion(old->fusion, file.fusion))
      lost = take_over(merged, *old);
  } catch (const Json::exception&) {
    lost = "this file's steps, or a history that they cannot be added to";
  }
  if (lost && !force_) refuse_loss(path_, *lost);
  if (lost) return to_strict_json(file);
  return old->remarks.comments.empty() ? to_strict_json(std::move(merged)) : to_json(merged);
}

void FusionOutput::write(const FusionFile& file) {
  std::string text = text_for(file);
  print_or_write(path_, text);
  written_ = std::move(text);
}

}  // namespace fusescope::cli
