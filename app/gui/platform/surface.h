// Where frames go and input comes from: a desktop window, or memory.
#pragma once
#include <imgui.h>

#include <memory>
#include <string>
#include <vector>

#include "base/diagnostic.h"

namespace fusescope::gui {

struct PixelSize {
  int width = 0;
  int height = 0;
};

/// A part of a frame, in ImGui's coordinates.
struct Region {
  ImVec2 min;
  ImVec2 max;
};

/// Made after the ImGui context, and destroyed before it.
class Surface {
 public:
  virtual ~Surface() = default;

  /// Hands ImGui the size, the time and the pending input. Comes before `ImGui::NewFrame`.
  virtual void begin_frame() = 0;
  /// Shows the frame that `ImGui::Render` last made.
  virtual void present() = 0;
  /// Writes a region of that frame as a PNG.
  virtual Result<void> capture(const std::string& path, Region region) = 0;
  /// Sleeps until there is input, `wake` is called or the time is up; false only for the last.
  virtual bool wait(double seconds) = 0;
  /// Safe from any thread.
  virtual void wake() = 0;
  virtual void resize(PixelSize size) = 0;

  /// How much larger than at 96 dpi the desktop wants things drawn, in ImGui's coordinates.
  [[nodiscard]] virtual float scale() const { return 1; }
  virtual void set_title(const std::string& /*title*/) {}

  /// What the desktop asked for. Whoever acts on a request clears it.
  struct Requests {
    bool close = false;
    std::vector<std::string> dropped_files;
  };
  Requests requests;
};

/// Unavailable (`no-display`, `no-opengl`) when the machine cannot show a window.
/// With no size, the window takes most of the screen.
Result<std::unique_ptr<Surface>> open_desktop_window(PixelSize size);

/// Needs no display, and starts OpenGL only at the first capture. Its clock ticks 1/60 s a frame.
std::unique_ptr<Surface> make_offscreen_surface(PixelSize size);

}  // namespace fusescope::gui
