// The commands that work on a recorded model and its kernels.
#pragma once
#include <stop_token>

#include "cli/commands.h"

namespace fusescope::cli {

struct RankCommand {
  std::string folder;
  std::string arch;
  int top = 20;
  bool json = false;
};

struct ExtractCommand {
  SourceOptions source;
  std::string kernel;
  std::string output;  ///< Standard output if empty.
  bool force = false;
};

int execute(const RankCommand& command);
int execute(const ExtractCommand& command);
int tune_file(const TuneCommand& command, const std::stop_token& stop);
/// `tune` of a recording's folder. `shard` counts from 0.
int tune_folder(const TuneCommand& command, int shard, int shards, const std::stop_token& stop);

}  // namespace fusescope::cli
