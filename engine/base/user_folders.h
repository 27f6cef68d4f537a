// Where a user's own settings and results are kept.
#pragma once
#include <string>

namespace fusescope {

/// `fusescope` in $XDG_CONFIG_HOME, or else in ~/.config. Empty if neither is known.
std::string user_config_folder();

}  // namespace fusescope
