// A row for each warp role and each unit that works for them, with arrows to each wait from what it waits
// for.
#pragma once
#include "viz/pictures/time_axis.h"

namespace fusescope::viz {

/// An element's `item` is its span.
TimePicture timeline_picture(const timeline::Timeline& timeline, const ir::Program& program,
                             const SizeValues& sizes, const TimePictureOptions& options);

/// In the Trace Event format, which Perfetto and chrome://tracing open.
std::string perfetto_trace(const timeline::Timeline& timeline, const ir::Program& program,
                           const SizeValues& sizes);

}  // namespace fusescope::viz
