#include "formats/fusion_file.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <set>
#include <utility>

#include <nlohmann/json.hpp>

#include "base/failure.h"
#include "base/files.h"
#include "base/text.h"
#include "formats/json_comments.h"
#include "formats/json_limits.h"
#include "formats/nvfuser/import.h"
#include "formats/old_loops.h"
#include "fusion/declare.h"
#include "fusion/text.h"
#include "schedule/step.h"

namespace fusescope {
namespace {

// `ordered_json` would scan an object for each key that it adds, and the notes have a key for each step.
using Json = nlohmann::json;

constexpr int64_t newest_format = 2;
constexpr size_t longest_term = 1024;

std::vector<std::string> known_keys() {
  return {"format", "name", "sizes", "inputs", "ops", "outputs", "boundaries", "schedule"};
}

/// Those of `FusionFile::extra` that the commands and the window read.
constexpr std::array<std::string_view, 6> own_extra_keys = {"description", "origins", "notes",
                                                            "history",     "limits",  "tuning"};

std::string json_string(const std::string& text) {
  return Json(text).dump(-1, ' ', false, Json::error_handler_t::replace);
}

/// The key that an unknown one was probably meant to be, among those whose absence changes a result.
std::optional<std::string> key_meant_by(const std::string& unknown) {
  if (unknown == "steps") return "schedule";
  std::vector<std::string> keys = known_keys();
  keys.insert(keys.end(), own_extra_keys.begin(), own_extra_keys.end());
  std::optional<std::string> meant = nearest(unknown, keys);
  if (meant == "schedule" || meant == "limits" || meant == "history" || meant == "boundaries") return meant;
  return std::nullopt;
}

/// Names the slips that Python's habits and pasting lead to, of which the library only sees an unexpected
/// byte.
std::optional<std::string_view> syntax_cause(std::string_view text, size_t at) {
  const std::string_view rest = text.substr(at);
  if (text.find_first_not_of(" \t\r\n") == std::string_view::npos) return "the file is empty";
  if (rest.starts_with("NaN") || rest.starts_with("Infinity"))
    return R"(write such a number as "inf", "-inf" or "nan")";
  if (rest.starts_with("True") || rest.starts_with("False")) return "write true and false in lower case";
  if (rest.starts_with("```")) return "remove the lines of backticks around it";
  if (rest.starts_with('#')) return "a comment starts with //";
  if (rest.starts_with("/*")) return "this comment is never closed";
  if (rest.starts_with('\'')) return "write strings in double quotes";
  if (rest.starts_with("<<<<<<<") || rest.starts_with("=======") || rest.starts_with(">>>>>>>"))
    return "this is the marker of a merge conflict; resolve that first";
  if (rest.starts_with("\u00a0") || rest.starts_with("\u202f"))
    return "this is a no-break space; write a plain one";
  if (rest.starts_with("\u200b")) return "this is a zero-width space; remove it";
  for (const std::string_view quote : {"“", "”", "„", "‘", "’"}) {
    if (rest.starts_with(quote)) return "this is a curly quote; write a straight one, \"";
  }
  const std::string_view before = text.substr(0, text.substr(0, at).find_last_not_of(" \t\r\n") + 1);
  if (before.ends_with(',') && (rest.starts_with(']') || rest.starts_with('}')))
    return "no comma may follow the last entry";
  return std::nullopt;
}

/// The library quotes what it read last, which may end within a letter.
std::string library_cause(std::string_view what) {
  auto cause = Json::parse(json_string(std::string(what.substr(what.find(": ") + 2)))).get<std::string>();
  if (cause.contains("”")) cause += "; a curly quote does not end a string";
  return cause;
}

/// In the order of the file.
std::vector<Json::const_iterator> members_of(const Json& object) {
  std::vector<Json::const_iterator> members;
  for (auto entry = object.begin(); entry != object.end(); ++entry) members.push_back(entry);
  std::ranges::sort(members, {}, [](const Json::const_iterator& entry) { return entry->start_pos(); });
  return members;
}

class Reader {
 public:
  Reader(std::string_view text, const std::string& file_name)
      : written_(plain_text(text)), text_(without_comments(written_)), file_name_(file_name) {
    for (size_t at = 0; at < text_.size(); ++at) {
      if (text_[at] == '\n') line_starts_.push_back(at + 1);
    }
  }

  Result<FusionFile> read() {
    return catch_failure([this] {
      parse();
      FusionFile file = read_document();
      return required_key("format") == 1 ? with_old_loops(std::move(file)) : file;
    });
  }

 private:
  [[nodiscard]] Place place_at(size_t offset, std::string path) const {
    offset = std::min(offset, text_.size());
    const auto line = std::ranges::upper_bound(line_starts_, offset);
    if (counted_.offset < line[-1] || counted_.offset > offset) counted_ = {.offset = line[-1]};
    const std::string_view between =
        std::string_view(text_).substr(counted_.offset, offset - counted_.offset);
    counted_.letters += std::ranges::count_if(between, [](char byte) { return (byte & 0xc0) != 0x80; });
    counted_.offset = offset;
    return {file_name_, static_cast<int>(line - line_starts_.begin()), static_cast<int>(counted_.letters) + 1,
            std::move(path)};
  }

  /// The library counts back from a string's end by its decoded length, so escapes make it fall short.
  [[nodiscard]] size_t start_of(const Json& value) const {
    size_t at = value.start_pos();
    while (value.is_string() && at > 0 && (text_[at] != '"' || text_[at - 1] == '\\')) --at;
    return at;
  }

  /// The place of the deepest value that exists along a path such as `ops[2].in[0]`.
  [[nodiscard]] Place place_of(const std::string& path) const {
    const Json* value = &document_;
    for (size_t at = 0; at < path.size();) {
      const size_t end = std::min(path.find_first_of(".[]", at), path.size());
      const std::string part = path.substr(at, end - at);
      at = end + 1;
      if (part.empty()) continue;
      const auto index = static_cast<size_t>(parse_integer(part).value_or(-1));
      const Json* inner =
          value->is_array() && index < value->size() ? &(*value)[index] : member(*value, part);
      if (inner == nullptr) break;
      value = inner;
    }
    return place_at(start_of(*value), path);
  }

  [[noreturn]] void fail(const std::string& path, std::string code, std::string message) const {
    throw Failure(
        Diagnostic{.code = std::move(code), .message = std::move(message), .place = place_of(path)});
  }

  void expect(bool holds, const Json& value, const std::string& path, std::string_view what) const {
    if (holds) return;
    const std::string found = value.is_array() ? "a list" : value.is_object() ? "an object" : value.dump();
    fail(path, "wrong-value-kind", cat("expected ", what, ", but found ", found));
  }

  static const Json* member(const Json& object, const std::string& key) {
    if (!object.is_object()) return nullptr;
    if (object.contains(key)) return &object[key];
    for (const auto& entry : members_of(object)) {
      if (lower_case(entry.key()) == key) return &entry.value();
    }
    return nullptr;
  }

  void parse() {
    if (text_.starts_with("\xff\xfe") || text_.starts_with("\xfe\xff")) {
      throw Failure(Diagnostic{
          .code = "bad-json", .message = "the file is UTF-16; save it as UTF-8", .place = {file_name_}});
    }
    Result<JsonSurvey> survey = survey_json(text_);
    if (!survey) {
      survey.error().place.file = file_name_;
      throw Failure(std::move(survey.error()));
    }
    // The library lets a repeated key replace the first without a word. Only its callback can say where,
    // and with one it takes quadratic time.
    std::vector<std::set<std::string>> open_objects;
    std::optional<std::string> repeated;
    const auto watch = [&](int /*depth*/, Json::parse_event_t event, const Json& parsed) {
      if (event == Json::parse_event_t::object_start) open_objects.emplace_back();
      if (event == Json::parse_event_t::object_end) open_objects.pop_back();
      if (event == Json::parse_event_t::key &&
          !open_objects.back().insert(parsed.get<std::string>()).second && !repeated) {
        repeated = parsed.get<std::string>();
      }
      if (event == Json::parse_event_t::object_end && repeated) {
        throw Failure(Diagnostic{.code = "repeated-key",
                                 .message = cat("this object has the key `", *repeated, "` twice"),
                                 .place = place_at(parsed.start_pos(), "")});
      }
      return true;
    };
    try {
      document_ = survey->repeats_a_key ? Json::parse(text_, watch) : Json::parse(text_);
    } catch (const Json::parse_error& error) {
      const size_t at = std::min(std::max<size_t>(error.byte, 1) - 1, text_.size());
      throw Failure(Diagnostic{
          .code = "bad-json",
          .message = cat("this is not JSON: ", syntax_cause(text_, at).value_or(library_cause(error.what()))),
          .place = place_at(at, "")});
    } catch (const Json::out_of_range& error) {
      const std::string_view what = error.what();
      throw Failure(Diagnostic{
          .code = "bad-json", .message = cat(what.substr(what.find("] ") + 2)), .place = {file_name_}});
    }
  }

  [[nodiscard]] Term read_term(const Json& value, const std::string& path) const {
    if (value.is_string() && value.get_ref<const std::string&>().size() > longest_term)
      fail(path, "length-limit", cat("a name or an expression can have at most ", longest_term, " bytes"));
    if (value.is_string()) return term_of(value.get<std::string>());
    if (value.is_boolean()) return term_of(value.get<bool>());
    if (value.is_number_float()) return term_of(value.get<double>());
    if (value.is_number_integer()) {
      expect(!value.is_number_unsigned() || value.get<int64_t>() >= 0, value, path,
             "an integer that fits i64");
      return term_of(value.get<int64_t>());
    }
    expect(value.is_array(), value, path, "a number, a string or a list");
    Term::List list;
    for (const Json& entry : value) list.push_back(read_term(entry, cat(path, "[", list.size(), "]")));
    return {std::move(list)};
  }

  /// A null counts as a key left out.
  [[nodiscard]] Fields read_fields(const Json& object, const std::string& path) const {
    expect(object.is_object(), object, path, "an object");
    Fields fields;
    for (const auto& entry : members_of(object)) {
      if (entry->is_null()) continue;
      fields.emplace_back(path == "sizes" ? entry.key() : lower_case(entry.key()),
                          read_term(*entry, path + "." + entry.key()));
    }
    return fields;
  }

  [[nodiscard]] const Json* optional_key(const std::string& key) const {
    const Json* value = member(document_, key);
    return value != nullptr && !value->is_null() ? value : nullptr;
  }

  [[nodiscard]] const Json& required_key(const std::string& key) const {
    if (const Json* value = member(document_, key)) return *value;
    std::string hint;
    for (const auto& entry : members_of(document_)) {
      if (nearest(entry.key(), known_keys()) == key)
        hint = cat("; is `", entry.key(), "` a misspelling of it?");
    }
    fail("", "missing-key", cat("the file has no `", key, "`", hint));
  }

  [[nodiscard]] std::vector<Fields> read_list(const std::string& key) const {
    const Json& list = required_key(key);
    expect(list.is_array(), list, key, "a list");
    std::vector<Fields> entries;
    for (const Json& entry : list) {
      const bool only_a_name = key == "outputs" && entry.is_string();
      entries.push_back(only_a_name ? Fields{{"name", read_term(entry, cat(key, "[", entries.size(), "]"))}}
                                    : read_fields(entry, cat(key, "[", entries.size(), "]")));
    }
    return entries;
  }

  void check_format() const {
    expect(document_.is_object(), document_, "", "an object with `format`, `inputs`, `ops` and `outputs`");
    const Json& format = required_key("format");
    if (format.is_number() && format.get<double>() > newest_format) {
      fail("format", "newer-format",
           cat("the file has format ", format.dump(), ", and this fusescope reads up to format ",
               newest_format, "; a newer fusescope wrote it"));
    }
    expect(format == 1 || format == newest_format, format, "format", "the number 1 or 2");
  }

  [[nodiscard]] Fusion read_fusion() const {
    Declarations declarations;
    if (const Json* name = optional_key("name")) {
      expect(name->is_string(), *name, "name", "a string");
      declarations.name = name->get<std::string>();
    }
    if (const Json* sizes = optional_key("sizes")) declarations.sizes = read_fields(*sizes, "sizes");
    declarations.inputs = read_list("inputs");
    declarations.ops = read_list("ops");
    declarations.outputs = read_list("outputs");
    if (optional_key("boundaries") != nullptr) declarations.boundaries = read_list("boundaries");
    Result<Fusion> fusion = declare_all(declarations);
    if (fusion) return std::move(*fusion);
    fusion.error().place = place_of(fusion.error().place.path);
    throw Failure(std::move(fusion.error()));
  }

  void read_schedule(FusionFile& file) const {
    const Json* steps = optional_key("schedule");
    if (steps == nullptr) return;
    expect(steps->is_array(), *steps, "schedule", "a list of steps");
    if (steps->size() > most_steps(file.fusion)) {
      Diagnostic refusal = too_many_steps(file.fusion);
      refusal.place = place_of("schedule");
      throw Failure(std::move(refusal));
    }
    for (const Json& step : *steps) {
      const std::string path = cat("schedule[", file.schedule.size(), "]");
      expect(step.is_string(), step, path, "a step such as \"split y 0 128\"");
      file.schedule.push_back(step.get<std::string>());
      file.step_places.push_back(place_at(start_of(step), path));
    }
  }

  /// In the file's own layout, less the blanks that comments have left at the ends of lines.
  [[nodiscard]] std::string text_of(const Json& value) const {
    if (!value.is_structured()) return value.dump();
    std::vector<std::string_view> lines =
        lines_of(std::string_view(text_).substr(value.start_pos(), value.end_pos() - value.start_pos()));
    for (std::string_view& line : lines) line = line.substr(0, line.find_last_not_of(" \t") + 1);
    std::erase(lines, "");
    return join(lines, "\n");
  }

  void read_extra_keys(FusionFile& file) const {
    for (const auto& entry : members_of(document_)) {
      const std::string key = lower_case(entry.key());
      const bool is_read_here = std::ranges::contains(known_keys(), key);
      const bool is_ours = is_read_here || std::ranges::contains(own_extra_keys, key);
      if (is_ours && member(document_, key) != &entry.value())
        fail(entry.key(), "repeated-key", cat("`", key, "` is given twice"));
      if (is_read_here) continue;
      file.extra.push_back({is_ours ? key : entry.key(), text_of(*entry)});
      const std::optional<std::string> meant = is_ours ? std::nullopt : key_meant_by(key);
      if (meant && optional_key(*meant) == nullptr) {
        file.notes.push_back(
            {.severity = Severity::Note,
             .code = "unknown-key",
             .message = cat("`", entry.key(), "` is kept but not used; did you mean `", *meant, "`?"),
             .place = place_of(entry.key())});
      }
    }
  }

  [[nodiscard]] FusionFile read_document() const {
    check_format();
    FusionFile file = {.fusion = read_fusion(), .remarks = remarks_in(written_, known_keys())};
    read_schedule(file);
    read_extra_keys(file);
    return file;
  }

  [[nodiscard]] FusionFile with_old_loops(FusionFile file) const {
    const std::vector<std::string> first = steps_for_old_loops(file.fusion, file.schedule);
    const std::optional<std::string> text = with_steps_first(written_, first);
    if (!text) return file;
    Reader reader(*text, file_name_);
    reader.parse();
    FusionFile edited = reader.read_document();
    // Places are those in the file as it is.
    edited.notes = std::move(file.notes);
    edited.step_places = std::move(file.step_places);
    edited.step_places.insert(edited.step_places.begin(), edited.schedule.size() - file.schedule.size(),
                              place_of("format"));
    note_old_loops(edited, first, place_of("format"));
    return edited;
  }

  std::string written_;
  std::string text_;  ///< Without the comments.
  std::string file_name_;
  std::vector<size_t> line_starts_ = {0};
  /// The last place and the letters before it in its line, since all the steps may stand on one.
  mutable struct {
    size_t offset = 0;
    int64_t letters = 0;
  } counted_;
  Json document_;
};

std::string term_json(const Term& term) {
  if (term.list() != nullptr) return cat("[", join(*term.list(), ", ", term_json), "]");
  return term.word() != nullptr ? json_string(*term.word()) : to_string(*term.number());
}

std::string fields_json(const Fields& fields) {
  const auto member = [](const Field& field) {
    return cat(json_string(field.key), ": ", term_json(field.value));
  };
  return cat("{", join(fields, ", ", member), "}");
}

template <class Item, class Spell>
std::string one_a_line(const std::vector<Item>& items, Spell spell) {
  return items.empty() ? "[]" : cat("[\n    ", join(items, ",\n    ", spell), "\n  ]");
}

}  // namespace

Result<FusionFile> parse_fusion_file(std::string_view text, const std::string& file_name) {
  if (is_fusion_text(text)) {
    Result<Fusion> fusion = parse_fusion_text(plain_text(text));
    if (fusion) return FusionFile{*std::move(fusion)};
    fusion.error().place.file = file_name;
    return std::unexpected(std::move(fusion.error()));
  }
  if (nvfuser::is_script(text, file_name)) return nvfuser::import_script(text, file_name);
  return Reader(text, file_name).read();
}

bool is_imported(std::string_view text, std::string_view file_name) {
  return is_fusion_text(text) || nvfuser::is_script(text, file_name);
}

Result<FusionFile> load_fusion_file(const std::string& path) {
  return read_file(path).and_then([&](const std::string& text) { return parse_fusion_file(text, path); });
}

std::string to_json(const FusionFile& file) {
  const Declarations fusion = declarations_of(file.fusion);
  const auto output_json = [](const Fields& output) {
    return output.size() == 1 ? term_json(output.front().value) : fields_json(output);
  };
  std::vector<ExtraKey> keys = {{"format", cat(format_for(file.fusion))}};
  if (!fusion.name.empty()) keys.push_back({"name", json_string(fusion.name)});
  if (!fusion.sizes.empty()) keys.push_back({"sizes", fields_json(fusion.sizes)});
  keys.push_back({"inputs", one_a_line(fusion.inputs, fields_json)});
  keys.push_back({"ops", one_a_line(fusion.ops, fields_json)});
  keys.push_back({"outputs", cat("[", join(fusion.outputs, ", ", output_json), "]")});
  if (!fusion.boundaries.empty()) keys.push_back({"boundaries", one_a_line(fusion.boundaries, fields_json)});
  if (!file.schedule.empty()) keys.push_back({"schedule", one_a_line(file.schedule, json_string)});
  keys.insert(keys.end(), file.extra.begin(), file.extra.end());
  const auto member = [](const ExtraKey& entry) { return cat(json_string(entry.key), ": ", entry.json); };
  return with_remarks(cat("{\n  ", join(keys, ",\n  ", member), "\n}\n"), file.remarks);
}

std::string to_strict_json(FusionFile file) {
  if (file.remarks.comments.empty()) return to_json(file);
  std::string key = "comments";
  const auto find = [&] { return std::ranges::find(file.extra, key, &ExtraKey::key); };
  while (find() != file.extra.end() && !find()->json.starts_with('[')) key += '_';  // Another tool's.
  if (find() == file.extra.end()) file.extra.push_back({key, "[]"});
  std::vector<std::string> entries;
  for (const auto& entry : nlohmann::ordered_json::parse(find()->json)) entries.push_back(entry.dump());
  const std::set<std::string> listed(entries.begin(), entries.end());
  for (JsonRemarks::Comment& comment : std::exchange(file.remarks.comments, {})) {
    std::erase(comment.subject, '"');
    std::string entry = json_string(cat(comment.subject, ' ', comment.text).substr(1));
    if (!listed.contains(entry)) entries.push_back(std::move(entry));
  }
  find()->json = one_a_line(entries, std::identity());
  return to_json(file);
}

}  // namespace fusescope
