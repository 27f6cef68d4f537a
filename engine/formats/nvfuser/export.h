// Writes a fusion as an nvFuser script.
#pragma once
#include <optional>
#include <string>

#include "formats/fusion_file.h"

namespace fusescope::nvfuser {

/// The script computes the same values at the present sizes. A comment at its end holds the fusion's own
/// lines and its steps, which the dialect cannot all express. Fails for an op or type that nvFuser lacks.
Result<std::string> export_script(const FusionFile& file);

/// What that comment holds, whether or not the code still agrees with it.
std::optional<FusionFile> commented_fusion(std::string_view script);
/// Whether the two differ only in comments and layout.
bool same_code(std::string_view a, std::string_view b);

}  // namespace fusescope::nvfuser
