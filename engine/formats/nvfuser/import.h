// Reads nvFuser's Python scripts. They are parsed and never run. docs/nvfuser.md has the dialect.
#pragma once
#include <string>
#include <string_view>
#include <vector>

#include "formats/fusion_file.h"

namespace fusescope::nvfuser {

struct ImportOptions {
  /// Which of several: its number from 1, or its name or that of a function around it. The default is the
  /// first.
  std::string definition;
  std::vector<std::string> given;  ///< `dtype=DataType.Half`, for names that the script leaves open.
};

struct ListedDefinition {
  std::string name;  ///< With the functions around it: `test_norm.fusion_func`.
  int line = 0;
  int last_line = 0;
};

/// By its name, or else by looking more like one than like JSON.
bool is_script(std::string_view text, std::string_view file_name);
/// Whether `export_script` wrote it, and its code still means the same.
bool is_unedited_export(std::string_view text);

Result<std::vector<ListedDefinition>> list_definitions(std::string_view text);

/// What was guessed, contradicts itself or was left out is in the result's `notes`.
Result<FusionFile> import_script(std::string_view text, const std::string& file_name = {},
                                 const ImportOptions& options = {});

}  // namespace fusescope::nvfuser
