#include "cli/overwriting.h"

#include <algorithm>

#include <nlohmann/json.hpp>

#include "base/text.h"
#include "cli/terminal.h"
#include "io/files.h"
#include "io/json_comments.h"
#include "io/nvfuser/import.h"
#include "io/step_notes.h"

namespace fusescope::cli {
namespace {

using Json = nlohmann::ordered_json;

/// Adds the nodes that the steps of `old` lack, and their notes. docs/history-format.md has the keys.
void add_branch(Json& history, const FusionFile& old) {
  auto& nodes = history.at("nodes").get_ref<Json::array_t&>();
  int64_t parent = 0;
  for (size_t step = 1; step <= old.schedule.size(); ++step) {
    auto node = std::ranges::find_if(nodes, [&](const Json& known) {
      return known.contains("step") && known["step"] == old.schedule[step - 1] &&
             known.at("parent") == parent;
    });
    if (node == nodes.end()) {
      const int64_t id = nodes.empty() ? 1 : nodes.back().at("id").get<int64_t>() + 1;
      node = nodes.insert(node, Json{{"id", id}, {"parent", parent}, {"step", old.schedule[step - 1]}});
    }
    const std::string note = step_note(old, step);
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
  for (size_t at = 0; at < old.schedule.size(); ++at) {
    if (file.schedule[at] != old.schedule[at] || !step_note(file, at + 1).contains(step_note(old, at + 1)))
      return false;
  }
  return true;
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

void refuse_to_replace_fusion(const std::string& output) {
  if (!is_fusion_file(output)) return;
  fail({.code = "bad-argument",
        .message = "the output would replace this fusion file; give it another name",
        .place = {.file = output}});
}

FusionOutput::FusionOutput(const std::vector<std::string>& inputs, std::string output)
    : path_(std::move(output)) {
  const auto input =
      std::ranges::find_if(inputs, [&](const std::string& each) { return is_same_file(each, path_); });
  if (input == inputs.end()) return;
  const std::string text = or_fail(read_file(*input));
  if (nvfuser::is_script(text, *input)) refuse_to_replace(*input, path_);
  replaced_ = or_fail(parse_fusion_file(text, *input));
  if (!has_comments(text)) return;
  tell(std::array{Diagnostic{.severity = Severity::Note,
                             .code = "comments-dropped",
                             .message = std::string(comments_not_kept),
                             .place = {.file = path_}}});
}

void FusionOutput::write(FusionFile file) const {
  if (replaced_) {
    if (const std::string first = step_note(*replaced_, 0); !first.empty()) set_step_note(file, 0, first);
    try {
      if (!extends(file, *replaced_)) keep_in_history(file, *replaced_);
    } catch (const Json::exception&) {
      fail({.code = "bad-history",
            .message = "the file's steps cannot be added to this history, and would be lost; give the output "
                       "another name",
            .place = {.file = path_, .path = "history"}});
    }
  }
  print_or_write(path_, to_json(file));
}

}  // namespace fusescope::cli
