// Keeps a command's output from destroying its input.
#pragma once
#include "cli/commands.h"
#include "io/fusion_file.h"

namespace fusescope::cli {

/// Fails if `output` is the file `input`, under whatever name.
void refuse_to_replace(const std::string& input, const std::string& output);
/// The same for the fusion's file, and those of `--input`.
void refuse_to_replace(const SourceOptions& source, const std::vector<std::string>& assignments,
                       const std::string& output);

/// Fails if `output`, which is to hold something else, is a fusion file.
void refuse_to_replace_fusion(const std::string& output);

/// Writes a fusion file that may take the place of the one that it was made from.
class FusionOutput {
 public:
  /// Fails if `output` is an input that is no fusion file. Says so if comments will be lost.
  FusionOutput(const std::vector<std::string>& inputs, std::string output);

  /// Steps that it replaces are kept as a branch of the history. Prints if the path is empty.
  void write(FusionFile file) const;

 private:
  std::string path_;
  std::optional<FusionFile> replaced_;
};

}  // namespace fusescope::cli
