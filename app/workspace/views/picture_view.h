// The pictures of the current schedule, and the kernel that the panels are narrowed to.
#pragma once
#include "viz/pictures/pictures.h"
#include "workspace/snapshot.h"

namespace fusescope {

struct Session;

struct PictureView {
  std::shared_ptr<const Analysis> analysis;  ///< Whose ids it uses.
  viz::PictureFacts facts;
};

/// The picture as the window would show it, once the result is called. That may be on any thread.
std::function<viz::PictureFacts()> plan_picture(Session& session, viz::Picture picture);

Result<void> run_picture_command(Session& session, const Command& command);
/// Follows the schedule, and a selection that leaves the kernel.
void refresh_narrowing(Session& session);
void refresh_pictures(Session& session);

}  // namespace fusescope
