// The strip above all the panes while a recorded model is open: its kernels, and the selection's line of
// Python.
#pragma once
#include "gui/ui.h"
#include "model/recording.h"

namespace fusescope::gui {

/// The paths of `ranking` are as the workspace spells them, and it has a kernel.
std::unique_ptr<Panel> make_model_bar(std::shared_ptr<const KernelRanking> ranking);

}  // namespace fusescope::gui
