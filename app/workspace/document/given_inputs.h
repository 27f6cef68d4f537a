// The user's own data for inputs, which the debugger, the numerics and a what-if take over generated data.
#pragma once
#include <map>
#include <memory>
#include <string>

#include "sim/arguments.h"

namespace fusescope {

struct GivenInputs {
  struct File {
    std::string path;
    std::shared_ptr<const HostTensor> data;
  };
  std::map<std::string, File, std::less<>> files;  ///< By the input's name.
  uint64_t generation = 0;                         ///< Of the document that they are for.
  uint64_t serial = 0;                             ///< Grows with each change.
};

/// A copy, so not for the owner's thread. `inputs` may be null.
NamedInputs data_of(const GivenInputs* inputs);
/// "`x` from a.npy, `w` from b.npy"; empty if nothing is loaded.
std::string description_of(const GivenInputs* inputs);

struct Session;
struct Command;

/// Action::Load and Action::Unload.
Result<void> run_input_command(Session& session, const Command& command);
/// Drops the data that no longer fits the fusion, gives back the sizes that it had set, and says so.
void refresh_given_inputs(Session& session);
/// Changes whenever the shown code or the data does.
uint64_t code_and_data_key(const Session& session);

}  // namespace fusescope
