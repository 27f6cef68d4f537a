// A fusion as lines that can be edited.
#pragma once
#include <optional>
#include <string>

#include "workspace/snapshot.h"

namespace fusescope {

Outline outline_of(const Fusion& fusion);

/// The fusion with a row of its outline, counted from 1, replaced by `line`; deleted if that is empty.
/// Where the line declares another name than the row did, the other rows follow.
Result<Fusion> replace_row(const Fusion& fusion, int64_t row, const std::string& line);

/// If all that `line` lacks is sizes: a line that declares them first.
std::optional<Fix> declare_missing_sizes(const Fusion& fusion, const std::string& line);

/// `step`, with the tensor or size `from` called `to`.
std::string rename_in_step(const std::string& step, const std::string& from, const std::string& to);

}  // namespace fusescope
