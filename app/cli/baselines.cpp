#include "cli/baselines.h"

#include <algorithm>
#include <cmath>
#include <filesystem>

#include <nlohmann/json.hpp>

#include "base/files.h"
#include "base/text.h"
#include "cli/run_report.h"
#include "cli/terminal.h"
#include "formats/json_remarks.h"

namespace fusescope::cli {

using Json = nlohmann::ordered_json;

namespace {

/// The library would cast any number to an integer.
SizeValues sizes_in(const Json& object, const std::string& path) {
  SizeValues sizes;
  for (const auto& [name, value] : object.get_ref<const Json::object_t&>()) {
    const auto number = value.get<double>();
    if (std::abs(number) > 0x1p62 || number != std::floor(number)) {
      fail({.code = "bad-baselines",
            .message = cat(value.dump(), " is no value for the size `", name, '`'),
            .place = {.file = path}});
    }
    sizes[name] = value.get<int64_t>();
  }
  return sizes;
}

}  // namespace

std::string baselines_path(const std::string& fusion_path) {
  return std::filesystem::path(fusion_path).replace_extension(".times");
}

Baselines::Baselines(const std::string& fusion_path) : path_(baselines_path(fusion_path)) { read(); }

void Baselines::read() {
  entries_.clear();
  text_.clear();
  if (!std::filesystem::exists(path_)) return;
  text_ = or_fail(read_file(path_));
  try {
    const Json file = Json::parse(text_, nullptr, true, true);
    for (const Json& entry : file.at("baselines").get_ref<const Json::array_t&>())
      entries_.push_back({entry.at("card").get<std::string>(), sizes_in(entry.at("sizes"), path_),
                          entry.at("time_us").get<double>()});
  } catch (const Json::exception& error) {
    const std::string_view cause = error.what();
    fail({.code = "bad-baselines",
          .message = std::string(cause.substr(cause.find(' ') + 1)),
          .place = {.file = path_},
          .notes = {R"(it should be {"baselines": [{"card": "…", "sizes": {…}, "time_us": 1.5}]})"}});
  }
}

std::optional<double> Baselines::find(const std::string& card, const SizeValues& sizes) const {
  for (const Entry& entry : entries_) {
    if (entry.card == card && entry.sizes == sizes) return entry.time_us;
  }
  return std::nullopt;
}

void Baselines::record(const std::string& card, const SizeValues& sizes, double time_us) {
  // Another run, on another card, may have written it meanwhile.
  read();
  Json file = text_.empty() ? Json::object() : Json::parse(text_, nullptr, true, true);
  const auto is_same = [&](const Entry& entry) { return entry.card == card && entry.sizes == sizes; };
  const size_t at = std::ranges::find_if(entries_, is_same) - entries_.begin();
  if (at == entries_.size()) file["baselines"].push_back({{"card", card}, {"sizes", sizes}});
  file["baselines"][at]["time_us"] = std::round(time_us * 1000) / 1000;
  or_fail(write_file(path_, with_remarks(json_text(file), remarks_in(text_))));
  read();
}

}  // namespace fusescope::cli
