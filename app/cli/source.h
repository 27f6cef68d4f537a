// From the file and flags on a command line to a schedule.
#pragma once
#include "cli/commands.h"
#include "driver/run.h"
#include "formats/fusion_file.h"
#include "lower/lower.h"
#include "tune/variations.h"

namespace fusescope::cli {

struct Source {
  FusionFile file;  ///< With the flags' sizes and steps.
  Schedule schedule;
  Target target;
  std::vector<Diagnostic> step_notes;  ///< Of the file's own steps; those of `--step` are told at once.
  std::string without;
  std::shared_ptr<const std::string>
      cuda;                              ///< The hand edit that the file was saved on, if it is to be used.
  Progress progress;                     ///< For all work on this source.
  std::shared_ptr<LoweringCache> cache;  ///< The session's.
};

/// What a command does with a file that was saved on CUDA edited by hand, unless flags ask for other kernels.
enum class HandEdit : uint8_t {
  Refuse,  ///< It would report on the generated kernels, which are not the user's.
  Use,
  Ignore,  ///< It is about the fusion or its steps.
};

/// Reads what `--size` was given.
std::pair<std::string, int64_t> parse_size(const std::string& assignment);

/// Adds what `--step` gives to the file's steps, and sets the knobs of both as `--knob` says.
void take_step_flags(FusionFile& file, const SourceOptions& options);

/// The session is only asked for the GPU's architecture.
Source load_source(const SourceOptions& options, RunSession& session, HandEdit hand_edit = HandEdit::Refuse);

NotedSteps noted_steps(const Source& source);

/// With its hand edit, or with what `--without` names switched off, which a note then says.
Compilation lower_source(const Source& source);
/// The same, but fails if the schedule has problems.
Compilation lower_launchable(const Source& source);

RunOptions run_options(const DeviceOptions& options);
/// Moves the session to the runner's GPU, if there is a runner. Fails if that cannot be reached.
void use_runner(RunSession& session, const DeviceOptions& options, const std::stop_token& stop = {});

}  // namespace fusescope::cli
