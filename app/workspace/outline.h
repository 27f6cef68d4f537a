// A fusion as lines that can be edited.
#pragma once
#include <optional>
#include <string>

#include "workspace/snapshot.h"

namespace fusescope {

Outline outline_of(const Fusion& fusion);

/// The fusion with a row of its outline, counted from 1, replaced by `line`; deleted if that is empty.
Result<Fusion> replace_row(const Fusion& fusion, int64_t row, const std::string& line);

/// `step`, with the tensor or size `from` called `to`.
std::string rename_in_step(const std::string& step, const std::string& from, const std::string& to);

}  // namespace fusescope
