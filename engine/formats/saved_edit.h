// The CUDA edited by hand that a file was saved on.
#pragma once
#include <memory>
#include <string>

#include "formats/fusion_file.h"

namespace fusescope {

/// Null unless the history's current node is a hand edit, and the file's steps still lead to it. A faulty
/// history is the window's to report.
std::shared_ptr<const std::string> hand_edit_of(const FusionFile& file);

/// For what works on the kernel IR, which an edit does not have.
Diagnostic needs_generated_kernels();

}  // namespace fusescope
