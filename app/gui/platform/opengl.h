// What both surfaces do with their current OpenGL context.
#pragma once
#include <string>

#include "gui/platform/surface.h"

namespace fusescope::gui {

/// Makes EGL use the environment's software Mesa, if it is there. Comes before EGL's first call.
void choose_software_egl();
void start_renderer();
/// Draws ImGui's last frame into the bound framebuffer.
void rasterize(PixelSize size);
Result<void> save_framebuffer(PixelSize whole, Region region, const std::string& path);

}  // namespace fusescope::gui
