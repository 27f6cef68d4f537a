#include "cli/baselines.h"

#include <cmath>
#include <filesystem>

#include <nlohmann/json.hpp>

#include "base/text.h"
#include "cli/run_report.h"
#include "cli/terminal.h"
#include "io/files.h"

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

Baselines::Baselines(const std::string& fusion_path) : path_(baselines_path(fusion_path)) {
  if (!std::filesystem::exists(path_)) return;
  try {
    const Json file = Json::parse(or_fail(read_file(path_)), nullptr, true, true);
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
  if (!find(card, sizes)) entries_.push_back({card, sizes});
  Json file;
  for (Entry& entry : entries_) {
    if (entry.card == card && entry.sizes == sizes) entry.time_us = std::round(time_us * 1000) / 1000;
    file["baselines"].push_back({{"card", entry.card}, {"sizes", entry.sizes}, {"time_us", entry.time_us}});
  }
  or_fail(write_file(path_, json_text(file)));
}

}  // namespace fusescope::cli
