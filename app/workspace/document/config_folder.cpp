#include "workspace/document/config_folder.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <ranges>

#include "base/files.h"
#include "formats/json_remarks.h"
#include "workspace/commands/words.h"
#include "workspace/document/json_text.h"
#include "workspace/workspace.h"

namespace fusescope {
namespace {

namespace fs = std::filesystem;

constexpr size_t most_saved_lines = 500;

std::string environment(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

/// An empty object where the file is missing or is no JSON object.
Json read_object(const std::string& path) {
  Json json = Json::parse(read_file(path).value_or(""), nullptr, false, true);
  return json.is_object() ? json : Json::object();
}

/// What keeps a file that holds something from being read as an object.
std::optional<std::string> why_unreadable(const std::string& path) {
  if (!file_stamp(path)) return std::nullopt;
  const Result<std::string> text = read_file(path);
  if (!text) return text.error().message;
  if (text->find_first_not_of(" \t\r\n") == std::string::npos) return std::nullopt;
  try {
    const Json json = Json::parse(*text, nullptr, true, true);
    if (!json.is_object()) return "it is not a JSON object";
    const Json runners = json.value("runners", Json::array());
    if (!runners.is_array() && !runners.is_string()) return "`runners` is not a list";
    return std::nullopt;
  } catch (const Json::exception& error) {
    const std::string_view what = error.what();
    return std::string(what.substr(0, what.find("; last read")).substr(what.find(' ') + 1));
  }
}

std::string text_of(const Json& value) { return value.is_string() ? value.get<std::string>() : ""; }

std::vector<std::string> texts_of(const Json& list) {
  std::vector<std::string> texts;
  for (const Json& item : list) {
    if (item.is_string()) texts.push_back(text_of(item));
  }
  return texts;
}

using Texts = std::vector<std::string>;

Texts reversed(Texts texts) {
  std::ranges::reverse(texts);
  return texts;
}

/// `theirs`, led by the entries that have come to the front of `ours` since it was `before`.
Texts with_newest(const Texts& theirs, const Texts& before, Texts ours, size_t most) {
  for (const std::string& old : std::views::reverse(before)) {
    if (!ours.empty() && ours.back() == old) ours.pop_back();
  }
  for (const std::string& text : theirs) {
    if (ours.size() < most && !std::ranges::contains(ours, text)) ours.push_back(text);
  }
  return ours;
}

/// Puts into the file's `json` what has changed from `before` to `now`, and what it lacks.
void merge_settings(Json& json, const Settings& before, const Settings& now) {
  if (now.theme != before.theme || !json.contains("theme"))
    json["theme"] = now.theme == Theme::Light ? "light" : "dark";
  json["recent_files"] =
      with_newest(texts_of(json["recent_files"]), before.recent_files, now.recent_files, most_recent_files);
  json["console_history"] =
      reversed(with_newest(reversed(texts_of(json["console_history"])), reversed(before.console_history),
                           reversed(now.console_history), most_saved_lines));
  if (now.runners != before.runners || !json.contains("runners")) json["runners"] = now.runners;
  Json& values = json["values"];
  if (!values.is_object()) values = Json::object();
  for (const auto& [key, value] : now.values) {
    const auto old = before.values.find(key);
    if (old == before.values.end() || old->second != value || !values.contains(key)) values[key] = value;
  }
}

Result<void> merge_into_file(const std::string& path, const Settings& before, const Settings& now) {
  if (const std::optional<std::string> why = why_unreadable(path)) {
    return std::unexpected(Diagnostic{.code = "bad-settings",
                                      .message = cat("the settings can no longer be read: ", *why),
                                      .place = {.file = path}});
  }
  Json json = read_object(path);
  merge_settings(json, before, now);
  return write_file(path, with_remarks(json_text(json, 2) + "\n", remarks_in(read_file(path).value_or(""))));
}

void make_folders(const std::string& path) {
  std::error_code ignored;  // The write that follows reports it.
  fs::create_directories(path, ignored);
}

}  // namespace

std::optional<int64_t> file_stamp(const std::string& path) {
  std::error_code error;
  const fs::file_time_type time = fs::last_write_time(path, error);
  if (error || !fs::is_regular_file(path, error)) return std::nullopt;
  return time.time_since_epoch().count() ^ static_cast<int64_t>(fs::file_size(path, error));
}

std::string absolute_path(const std::string& path) {
  const std::string expanded = path.starts_with("~/") ? environment("HOME") + path.substr(1) : path;
  std::error_code error;
  const fs::path resolved = fs::weakly_canonical(fs::absolute(expanded, error), error);
  return error ? expanded : resolved.string();
}

bool ConfigFolder::Slot::lock(const std::string& folder, bool waits) {
  descriptor = open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (descriptor >= 0 && flock(descriptor, LOCK_EX | (waits ? 0 : LOCK_NB)) == 0) {
    path = folder;
    return true;
  }
  release(false);
  return false;
}

void ConfigFolder::Slot::release(bool remove) {
  std::error_code ignored;
  if (remove && !path.empty()) fs::remove_all(path, ignored);
  if (descriptor >= 0) close(descriptor);
  *this = {};
}

ConfigFolder::ConfigFolder(std::string folder) : folder_(std::move(folder)) {
  if (folder_.empty()) return;
  const std::string path = folder_ + "/settings.json";
  if (const std::optional<std::string> why = why_unreadable(path)) {
    settings_fault_ = {
        .code = "bad-settings",
        .message = cat("the settings cannot be read: ", *why),
        .place = {.file = path},
        .notes = {"the file is left as it is, and the defaults are used; fix or delete it, and start again"}};
  }
}

ConfigFolder::~ConfigFolder() {
  own_.release(false);
  orphan_.release(false);
}

Settings ConfigFolder::load_settings() {
  if (folder_.empty() || settings_fault_) return {};
  Json json = read_object(folder_ + "/settings.json");
  Settings settings{.theme = text_of(json["theme"]) == "light" ? Theme::Light : Theme::Dark,
                    .recent_files = texts_of(json["recent_files"]),
                    .console_history = texts_of(json["console_history"]),
                    .runners = texts_of(json["runners"])};
  for (const auto& item : json["values"].items()) settings.values[item.key()] = text_of(item.value());
  return known_ = settings;
}

Result<void> ConfigFolder::save_settings(const Settings& settings) {
  if (folder_.empty() || settings_fault_) return {};
  make_folders(folder_);
  Slot turn;
  turn.lock(folder_, true);  // A file system without locks still gets the merge.
  const Result<void> written = merge_into_file(folder_ + "/settings.json", known_, settings);
  turn.release(false);
  if (written) known_ = settings;
  return written;
}

Result<void> ConfigFolder::keep_unsaved(const UnsavedWork& work) {
  if (folder_.empty()) return {};
  if (own_.path.empty()) {
    make_folders(folder_ + "/unsaved");
    std::string pattern = folder_ + "/unsaved/XXXXXX";
    if (mkdtemp(pattern.data()) == nullptr || !own_.lock(pattern)) {
      return bad_command("cannot-write", cat("cannot make a folder in ", folder_, "/unsaved"));
    }
  }
  return write_file(own_.path + "/about.json",
                    json_text({{"path", work.path}, {"title", work.title}, {"digest", work.digest}}))
      .and_then([&] { return write_file(own_.path + "/fusion.json", work.text); });
}

void ConfigFolder::forget_unsaved() { own_.release(true); }

std::optional<UnsavedWork> ConfigFolder::claim_orphan() {
  if (folder_.empty()) return std::nullopt;
  std::error_code ignored;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder_ + "/unsaved", ignored)) {
    // One without the file may be a living session's, about to be locked.
    if (!fs::exists(entry.path() / "fusion.json", ignored) || !orphan_.lock(entry.path().string())) continue;
    Json about = read_object(orphan_.path + "/about.json");
    if (Result<std::string> text = read_file(orphan_.path + "/fusion.json")) {
      return UnsavedWork{text_of(about["path"]), text_of(about["title"]), std::move(*text),
                         about["digest"].is_number_unsigned() ? about["digest"].get<uint64_t>() : 0};
    }
    orphan_.release(false);
  }
  return std::nullopt;
}

void ConfigFolder::release_orphan(bool remove) { orphan_.release(remove); }

}  // namespace fusescope
