// The whole window: a workspace, the panels that show it, and the frames that they are drawn in.
#pragma once
#include <memory>
#include <string>
#include <vector>

#include "gui/panes.h"
#include "gui/platform/surface.h"
#include "gui/platform/type_ahead.h"
#include "gui/ui.h"
#include "workspace/workspace.h"

namespace fusescope {
struct KernelRanking;
}

namespace fusescope::gui {

struct WindowOptions {
  bool headless = false;
  PixelSize size;   ///< None for the default.
  float scale = 0;  ///< 0 for the desktop's.
  WorkspaceOptions workspace;
  std::shared_ptr<const KernelRanking> ranking;  ///< Of a recorded model, if one is opened.
};

/// One at a time: ImGui has one current context.
class Window {
 public:
  static Result<std::unique_ptr<Window>> open(WindowOptions options);
  Window(const Window&) = delete;
  Window& operator=(const Window&) = delete;
  ~Window();

  /// Draws one frame of the newest snapshot. True if it asked the workspace for anything.
  bool frame();
  /// Draws a frame if there is a reason to within `seconds`, and says whether it did.
  bool frame_when_needed(double seconds);
  /// Draws until the workspace has answered all that was asked, and the layout has come to rest.
  void settle(Workspace::Wait wait = Workspace::Wait::Asked);
  /// Runs the line in the next frame, as the console would.
  void submit(std::string_view line) { lines_.emplace_back(line); }

  /// What the last frame showed.
  [[nodiscard]] const Snapshot& snapshot() const { return *snapshot_; }
  Workspace& workspace() { return *workspace_; }
  Surface& surface() { return *surface_; }
  Probe& probe() { return probe_; }

 private:
  Window();
  /// Finds fonts for the user's own text.
  void cover_names();
  void draw(Ui& ui);
  void serve_desktop(Ui& ui);
  void keep_workspace_informed(Ui& ui);

  // The workspace wakes the surface, so it is destroyed first.
  std::unique_ptr<Surface> surface_;
  std::unique_ptr<Workspace> workspace_;
  std::shared_ptr<const Snapshot> snapshot_;
  float fixed_scale_ = 0;
  Look look_;
  SystemFonts system_fonts_;
  uint64_t covered_version_ = 0;
  TypeAhead type_ahead_;
  Probe probe_;
  Shell shell_;
  Panes panes_;
  std::unique_ptr<Panel> model_bar_;  ///< May be null.
  std::unique_ptr<Panel> status_bar_;
  std::vector<std::unique_ptr<Panel>> overlays_;
  std::vector<std::string> lines_;

  // What the workspace was last told.
  std::string told_preview_;
  std::string told_layout_;
  std::string_view told_picture_;
  bool told_knobs_ = false;
  bool told_dependences_ = false;
  Command told_view_;

  int frames_owed_ = 1;
  bool tooltip_due_ = false;
};

}  // namespace fusescope::gui
