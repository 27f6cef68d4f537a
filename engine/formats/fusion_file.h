// The fusion file. Steps are read and written as format 2 means them: see old_loops.h.
#pragma once
#include <string>
#include <string_view>
#include <vector>

#include "formats/json_remarks.h"
#include "fusion/fusion.h"

namespace fusescope {

/// A top-level key that this layer does not read, such as the workspace's history.
struct ExtraKey {
  std::string key;
  std::string json;  ///< Its value as JSON text, without comments. It is written back as it is.
};

struct FusionFile {
  Fusion fusion;
  std::vector<std::string> schedule;  ///< Steps, neither checked nor applied.
  std::vector<ExtraKey> extra;
  JsonRemarks remarks;
  // Filled by reading, ignored by writing.
  std::vector<Place> step_places;  ///< Where each step stands.
  std::vector<Diagnostic> notes;   ///< Such as an extra key that looks like a misspelling.
};

/// `file_name` is only for the places in messages. The fusion has passed `check_sizes`.
Result<FusionFile> parse_fusion_file(std::string_view text, const std::string& file_name = {});
/// Whether it is a fusion in text or an nvFuser script. Saving over either would lose what its author wrote.
bool is_imported(std::string_view text, std::string_view file_name);
Result<FusionFile> load_fusion_file(const std::string& path);

/// One input, op or step a line.
std::string to_json(const FusionFile& file);
/// The same for a copy that other programs may read: its comments are listed under `comments`.
std::string to_strict_json(FusionFile file);

}  // namespace fusescope
