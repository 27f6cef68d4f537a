// What `test` asks of one file.
#pragma once
#include "cli/source.h"

namespace fusescope::cli {

struct Checked {
  std::string name;
  std::string words;  ///< What was found or done, or why it was skipped.
  bool skipped = false;
  std::optional<CheckVerdict> verdict;  ///< Of a check that runs the kernels.
  std::vector<Diagnostic> failures;
  std::vector<Diagnostic> notes;  ///< What may mean that something else was checked than was meant.
  double seconds = 0;
};

/// The file's own `limits`, and the flags' for those that it leaves out. Throws Failure.
Limits limits_of(const FusionFile& file, Limits limits);

/// Values first. Checks that neither the flags nor the file ask for are left out, as are all after a failure
/// of the values. Only checks that passed so far let `--update` write.
std::vector<Checked> check_file(const std::string& path, const TestCommand& command, RunSession& session);

}  // namespace fusescope::cli
