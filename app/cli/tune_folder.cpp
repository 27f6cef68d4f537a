// fusescope tune FOLDER
#include <algorithm>

#include "base/text.h"
#include "cli/model_commands.h"
#include "cli/terminal.h"
#include "model/recording.h"

namespace fusescope::cli {

int tune_folder(const TuneCommand& command, int shard, int shards, const std::stop_token& stop) {
  constexpr double default_folder_seconds = 120;
  const SourceOptions& source = command.source;
  if (!command.output.empty() || command.merge || command.json || !source.steps.empty() ||
      !source.knobs.empty() || !source.sizes.empty()) {
    fail({.code = "bad-argument",
          .message =
              "a folder's files are tuned in place, with no `-o`, `--merge`, `--json`, `--step`, `--knob` or "
              "`--size`"});
  }
  const Recording recording = or_fail(load_recording(command.files.front()));
  const std::vector<TuningShare> shares =
      or_fail(share_budget(recording, command.seconds.value_or(default_folder_seconds), shard, shards));
  if (shares.empty()) print("there is no file for this shard to tune\n");
  int status = 0;
  for (const TuningShare& share : shares) {
    if (stop.stop_requested() || status == exit_status(Severity::Unavailable)) break;
    print(cat(share.path, ", for ", fixed(share.seconds, 1), " s:\n"));
    TuneCommand one = command;
    one.files = {one.output = share.path};
    one.seconds = share.seconds;
    one.shard.clear();
    status = std::max(status, tune_file(one, stop));
  }
  return status;
}

}  // namespace fusescope::cli
