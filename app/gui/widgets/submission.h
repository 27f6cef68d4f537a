// The line that a dialog has sent to the workspace. The dialog stays until the line has worked, so that a
// refusal loses nothing that was typed.
#pragma once
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "gui/ui.h"

namespace fusescope::gui {

class Submission {
 public:
  /// Does nothing while the last line awaits its answer, and says whether it sent this one.
  bool send(Ui& ui, std::string line);
  /// Closes the current dialog once the line has worked, or else shows why not, as `name`.
  /// True in the frame in which a refusal arrives.
  bool follow(Ui& ui, std::string_view name);

 private:
  void await(const Snapshot& snapshot, std::string_view line);
  bool take_answer(const Snapshot& snapshot);

  std::string line_;
  std::shared_ptr<const std::vector<ConsoleEntry>> console_;  ///< As it was when sending; null once answered.
  uint64_t generation_ = 0;
  std::shared_ptr<const Diagnostic> refusal_;
};

}  // namespace fusescope::gui
