#include "base/user_folders.h"

#include <cstdlib>

namespace fusescope {
namespace {

std::string environment(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

}  // namespace

std::string user_config_folder() {
  if (const std::string config = environment("XDG_CONFIG_HOME"); config.starts_with('/'))
    return config + "/fusescope";
  const std::string home = environment("HOME");
  return home.empty() ? "" : home + "/.config/fusescope";
}

}  // namespace fusescope
