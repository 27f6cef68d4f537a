// What a command's output may replace: never one of its inputs, and someone's work only with `--force`.
#pragma once
#include <tuple>

#include "cli/commands.h"
#include "formats/fusion_file.h"

namespace fusescope::cli {

/// Fails if `output` is the file `input`, under whatever name.
void refuse_to_replace(const std::string& input, const std::string& output);
/// The same for the fusion's file, and those of `--input`.
void refuse_to_replace(const SourceOptions& source, const std::vector<std::string>& assignments,
                       const std::string& output);

/// For an output that keeps nothing of the old. Fails if `output` is a fusion file, a `.loops` file or an
/// nvFuser script that is no unedited export.
void refuse_to_replace_work(const std::string& output, bool force);

/// For source code. Fails if `output` holds something other than `text` or an unedited export.
void refuse_to_replace_source(const std::string& output, std::string_view text, bool force);

/// Writes a fusion file. A file of the same fusion in its place hands on all that it holds.
class FusionOutput {
 public:
  /// Fails if `output` is an input that is no fusion file.
  FusionOutput(const std::vector<std::string>& inputs, std::string output, bool force);

  /// Fails as `write` would.
  void check(const FusionFile& file) { std::ignore = text_for(file); }
  /// Steps that it replaces are kept as a branch of the history. Fails if anything would be lost, unless
  /// forced. Prints if the path is empty.
  void write(const FusionFile& file);

 private:
  std::string text_for(const FusionFile& file);

  std::string path_;
  bool force_;
  std::string replaced_;  ///< What someone else last wrote there.
  std::string written_;   ///< What this did. Tune's earlier results are not worth a branch.
};

}  // namespace fusescope::cli
