// A fusion's CUDA, kept beside its file so that a change shows in review. Each function says what it did, or
// throws Failure.
#pragma once
#include "cli/commands.h"

namespace fusescope::cli {

std::string golden_path(const std::string& fusion_path);

/// Without `--arch`, a golden file that exists keeps its architecture, whichever is in use.
std::string write_golden(const SourceOptions& file, const std::string& arch_in_use);
/// For the architecture that the golden file names, so that every machine compares alike.
std::string compare_with_golden(const SourceOptions& file);

}  // namespace fusescope::cli
