#include "driver/calibration_file.h"

#include <algorithm>
#include <filesystem>
#include <nlohmann/json.hpp>

#include "base/files.h"
#include "base/text.h"
#include "base/user_folders.h"

namespace fusescope {

std::string calibration_path(const Target& target) {
  std::string name = target.card;
  std::ranges::replace_if(name, std::not_fn(is_word_letter), '_');
  const std::string folder = user_config_folder();
  return folder.empty() ? "" : cat(folder, "/cards/", name, ".json");
}

Result<Target> with_calibration(Target target) {
  const std::string path = calibration_path(target);
  if (target.is_typical || !file_exists(path)) return target;
  target.calibration.clear();
  const auto refuse = [&](std::string why) {
    return std::unexpected(Diagnostic{.code = "bad-calibration",
                                      .message = std::move(why),
                                      .place = {.file = path},
                                      .notes = {"delete it, or let `fusescope calibrate` write it again"}});
  };
  return read_file(path).and_then([&](const std::string& text) -> Result<Target> {
    try {
      for (const auto& [name, value] : nlohmann::json::parse(text).get<std::map<std::string, double>>()) {
        if (value <= 0) return refuse(cat('`', name, "` must be above 0"));
        target.calibration.emplace_back(name, value);
      }
    } catch (const nlohmann::json::exception& error) {
      return refuse(error.what());
    }
    return target;
  });
}

Result<void> save_calibration(const Target& target) {
  const std::string path = calibration_path(target);
  std::error_code ignored;  // The write that follows reports it.
  std::filesystem::create_directories(std::filesystem::path(path).parent_path(), ignored);
  const std::map<std::string, double> constants(target.calibration.begin(), target.calibration.end());
  return write_file(path, nlohmann::json(constants).dump(2) + '\n');
}

}  // namespace fusescope
